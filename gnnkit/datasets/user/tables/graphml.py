"""The user's graphs, from a GraphML, GML or GEXF file, or from a folder with a file for each graph."""

from gnnkit.datasets.source import Request
from gnnkit.datasets.user import common
from gnnkit.datasets.user.common import Import
from gnnkit.datasets.user.tables.graph_files import read_graph_files
from gnnkit.datasets.user.tables.reader import Settings, Tables

__all__ = ["OPTIONS", "VERSION", "Settings", "plan"]

VERSION = 1
OPTIONS = common.OPTIONS


def plan(request: Request[Settings]) -> Import:
    return Import(request, Tables(request, read_graph_files(request.files())))

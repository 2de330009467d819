"""The user's graphs, from a file that `dgl.save_graphs` wrote."""

from gnnkit.datasets import own_files, saved_graphs
from gnnkit.datasets.source import Plan, Request

VERSION = 1
OPTIONS = own_files.OPTIONS
Settings = saved_graphs.Settings


def plan(request: Request[Settings]) -> Plan:
    return saved_graphs.import_saved("dgl", request)

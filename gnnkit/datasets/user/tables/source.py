"""The user's graphs, from an edge list and any tables of nodes and graphs."""

import msgspec

from gnnkit.datasets.source import TABLE_OPTIONS, Request
from gnnkit.datasets.user import common
from gnnkit.datasets.user.common import Import
from gnnkit.datasets.user.tables import reader
from gnnkit.datasets.user.tables.finding import open_tables
from gnnkit.datasets.user.tables.headers import Naming

VERSION = 2
OPTIONS = {*common.OPTIONS, *TABLE_OPTIONS.values()}


class Settings(reader.Settings, frozen=True):
    node_id: str | None = None
    src_id: str | None = None
    dst_id: str | None = None
    graph_id: str | None = None
    header: bool | None = None


def plan(request: Request[Settings]) -> Import:
    named = {level: request.open(path) for level, path in request.tables.items()}
    naming = msgspec.convert(request.settings, Naming, from_attributes=True)
    files = open_tables(request.files() if request.source else None, named, naming)
    if "node" not in files.sheets:
        request.refuse_setting("node_id", "there is no table of nodes")
    return Import(request, reader.Tables(request, files))

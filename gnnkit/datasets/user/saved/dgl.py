"""The user's graphs, from a file that `dgl.save_graphs` wrote."""

from gnnkit.datasets.source import Plan, Request
from gnnkit.datasets.user import common
from gnnkit.datasets.user.saved import graphs

VERSION = 2
OPTIONS = common.OPTIONS
Settings = graphs.Settings


def plan(request: Request[Settings]) -> Plan:
    return graphs.import_saved("dgl", request)

"""The user's graphs, from PyTorch Geometric `Data` objects that `torch.save` wrote."""

from gnnkit.datasets.source import Plan, Request
from gnnkit.datasets.user import common
from gnnkit.datasets.user.saved import graphs

VERSION = 1
OPTIONS = common.OPTIONS
Settings = graphs.Settings


def plan(request: Request[Settings]) -> Plan:
    return graphs.import_saved("pyg", request)

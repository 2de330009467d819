"""The user's graphs, from PyTorch Geometric `Data` objects that `torch.save` wrote."""

from gnnkit.datasets import own_files, saved_graphs
from gnnkit.datasets.source import Plan, Request

VERSION = 1
OPTIONS = own_files.OPTIONS
Settings = saved_graphs.Settings


def plan(request: Request[Settings]) -> Plan:
    return saved_graphs.import_saved("pyg", request)

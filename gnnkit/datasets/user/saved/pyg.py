"""The user's graphs, from PyTorch Geometric `Data` objects: saved by `torch.save`, or in memory."""

from pathlib import Path
from typing import Any

from gnnkit.datasets.source import Plan, Request
from gnnkit.datasets.user import common
from gnnkit.datasets.user.saved import files, graphs

VERSION = 2
OPTIONS = common.OPTIONS
Settings = graphs.Settings

_ARGUMENT = Path("source")  # what messages call graphs that have no file


def plan(request: Request[Settings]) -> Plan:
    if request.objects is None:
        return graphs.import_saved("pyg", request)
    library: Any = files.LIBRARIES["pyg"]
    records = library.read_objects(request.objects, _ARGUMENT, request.settings)
    reader = graphs.SavedGraphs("pyg", _ARGUMENT, request.settings, request.target, records)
    return common.Import(request, reader)

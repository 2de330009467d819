"""The tables from names to code. A wrong line in one would otherwise show only when its name is used."""

import sys
from pathlib import Path

import pytest

import gnnkit
from gnnkit.cli.app import COMMANDS
from gnnkit.core.lazy import LazyTable
from gnnkit.datasets.source import SOURCES, find_source
from gnnkit.models.network import Network
from gnnkit.recipes import catalog
from gnnkit.recipes.model_classes import LAYERS, NETWORKS


def test_only_a_look_up_imports(monkeypatch):
    Path("on_use.py").write_text("VALUE = 7\n")
    monkeypatch.syspath_prepend(Path.cwd())
    table = LazyTable({"seven": "on_use:VALUE"})
    assert list(table) == ["seven"] and "seven" in table and "eight" not in table
    assert "on_use" not in sys.modules
    assert table["seven"] == 7
    del sys.modules["on_use"]


def test_every_name_leads_to_its_kind():
    assert all(issubclass(cls, gnnkit.Layer) for cls in LAYERS.values())
    assert all(issubclass(cls, Network) for cls in NETWORKS.values())
    assert all(find_source(name).VERSION >= 1 for name in SOURCES)


@pytest.mark.parametrize(
    ("table", "folder"), [(LAYERS, "layers"), (NETWORKS, "models/networks"), (COMMANDS, "cli/commands")]
)
def test_no_file_lacks_its_line(table, folder):
    files = (Path(gnnkit.__file__).parent / folder).glob("[!_]*.py")
    modules = {f"gnnkit.{folder.replace('/', '.')}.{file.stem}" for file in files}
    assert modules and not modules - {place.partition(":")[0] for place in table.places.values()}


def test_one_line_makes_a_layer_a_model(monkeypatch):
    Path("new_layer.py").write_text('raise SystemExit\n\nclass New:\n    """h = 2 h\n\n    More."""\n')
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setitem(LAYERS.places, "new_one", "new_layer:New")
    entry = catalog.list_models.__wrapped__()["new-one"]
    assert (entry.layer, entry.description) == ("new_one", "h = 2 h")

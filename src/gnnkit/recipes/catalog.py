"""The models that gnnkit knows, listed without importing any of them.

A model is `models/NAME.toml`, or just a file `layers/NAME.py`, which then gets the default settings.
"""

import ast
import functools
from pathlib import Path
from typing import Any

import msgspec

from gnnkit.core.files import read_toml
from gnnkit.core.names import choose, normalise
from gnnkit.core.spec import Frozen, ModelRef, Published
from gnnkit.data.schema import LEVELS, Level

_HERE = Path(__file__).parent


class Rule(Frozen):
    """Settings that apply where every filter that is given matches. Later rules override earlier ones.

    `datasets` matches an entry of the catalogue and its `-official` twin alike. `published` is keyed by
    the exact entry, since a published score belongs to the very data that it was measured on.
    """

    recipe: str | None = None
    datasets: tuple[str, ...] = ()
    budget: str | None = None
    set: dict[str, Any] = {}
    published: dict[str, Published] = {}


class ModelEntry(Frozen):
    name: str
    description: str
    layer: str | None = None
    network: str = "stack"
    levels: tuple[Level, ...] = LEVELS  # where its targets may be
    one_graph: bool = False  # it is tied to a dataset of a single graph
    needs_edge_features: bool = False
    fixed: tuple[str, ...] = ()  # settings, or sections such as "optim", that would have no effect on it
    rules: tuple[Rule, ...] = ()
    source_id: str | None = None

    @property
    def ref(self) -> ModelRef:
        return ModelRef(self.name, self.network, self.layer, self.source_id)


@functools.cache
def list_models() -> dict[str, ModelEntry]:
    entries = {
        path.stem: msgspec.convert({"name": path.stem, **read_toml(path)}, ModelEntry)
        for path in (_HERE / "models").glob("*.toml")
    }
    described = {entry.layer for entry in entries.values()}
    for path in (_HERE.parent / "layers").glob("[!_]*.py"):
        if path.stem not in described:
            name = normalise(path.stem)
            entries.setdefault(name, ModelEntry(name, _summary(path), layer=path.stem))
    return dict(sorted(entries.items()))


def _summary(path: Path) -> str:
    classes = [node for node in ast.parse(path.read_bytes()).body if isinstance(node, ast.ClassDef)]
    return (ast.get_docstring(classes[-1]) or "").partition("\n")[0] if classes else ""


def find_model(name: str) -> ModelEntry:
    if ":" in name:
        from gnnkit.recipes.plugins import plugin_entry  # it imports this module

        return plugin_entry(name)
    return list_models()[choose(name, list_models(), "model")]


@functools.cache
def training_rules() -> tuple[Rule, ...]:
    return msgspec.convert(read_toml(_HERE / "training.toml")["rules"], tuple[Rule, ...])

"""The models that gnnkit knows, listed without importing any of them.

A model is `models/NAME.toml`, or just a line in the table of layers, which then gets the default settings.
"""

import ast
import functools
import importlib.util
from pathlib import Path
from typing import Any

import msgspec

from gnnkit.core.files import read_toml
from gnnkit.core.names import choose, normalise
from gnnkit.core.spec import Frozen, ModelRef, Published
from gnnkit.data.schema import LEVELS, Level
from gnnkit.plugins.finding import Plugins, find_plugin, installed_layers
from gnnkit.plugins.kinds import kind_of
from gnnkit.recipes.model_classes import LAYERS, WHOLE, revision_of

_HERE = Path(__file__).parent


class Rule(Frozen, frozen=True):
    """Settings that apply where every filter that is given matches. Later rules override earlier ones.

    `datasets`, and the names in `per_dataset`, match an entry of the catalogue and its variants alike.
    `published` is keyed by the exact entry, since a score belongs to the very data that it was measured on.

    Beside the settings, `set` takes `model.network`, and `data.more_features`, which joins the model's own.
    """

    recipe: str | None = None
    datasets: tuple[str, ...] = ()
    budget: str | None = None  # "own": only where the user gives none, for a size that kept to no budget
    network: str | None = None
    one_graph: bool | None = None
    links: bool = False  # only for link prediction, where no other rule for a named dataset applies
    set: dict[str, Any] = {}
    per_dataset: dict[str, Any] = {}  # such as `model.width = { zinc = 145, cluster = 146 }`
    default_budget: str | None = None  # that of the published model, where it is not 100k
    published: dict[str, Published] = {}
    layer: str | None = None  # in place of the model's own, whose `model.args` go with it


class ModelEntry(Frozen, frozen=True):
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
    plugins: Plugins = ()

    @property
    def ref(self) -> ModelRef:
        revision = revision_of(self.network, self.layer)
        return ModelRef(self.name, self.network, self.layer, self.source_id, revision=revision)

    def predicts(self, level: Level) -> bool:
        """The node states that serve an edge's head serve a link's too."""
        return level in self.levels or (level == "link" and "edge" in self.levels)

    def fixes(self, setting: str) -> bool:
        return any(setting == each or setting.startswith(f"{each}.") for each in self.fixed)


@functools.cache
def list_models() -> dict[str, ModelEntry]:
    entries = {path.stem: _read_entry(path) for path in (_HERE / "models").glob("*.toml")}
    described = {entry.layer for entry in entries.values()}
    for layer in LAYERS.keys() - described:
        name = normalise(layer)
        entries.setdefault(name, ModelEntry(name, _summary(LAYERS.places[layer]), layer=layer))
    for name, place in installed_layers().items():
        entries.setdefault(name, ModelEntry(name, f"From {place}"))
    return dict(sorted(entries.items()))


def _read_entry(path: Path) -> ModelEntry:
    """`like = "NAME"` lends that model's limits, and its rules without their scores, which come first."""
    table = {"name": path.stem, **read_toml(path)}
    if not (like := table.pop("like", None)):
        return msgspec.convert(table, ModelEntry)
    base = _read_entry(path.with_stem(like))
    limits = {"levels": base.levels, "one_graph": base.one_graph, "fixed": base.fixed}
    entry = msgspec.convert(limits | table, ModelEntry)
    unscored = [msgspec.structs.replace(rule, published={}) for rule in base.rules]
    return msgspec.structs.replace(entry, rules=(*unscored, *entry.rules))


def _summary(place: str) -> str:
    """The first line of a class's docstring. Importing the class would import torch."""
    module, _, name = place.partition(":")
    spec = importlib.util.find_spec(module)
    body = ast.parse(Path(spec.origin).read_bytes()).body if spec and spec.origin else []
    docstrings = {node.name: ast.get_docstring(node) for node in body if isinstance(node, ast.ClassDef)}
    return (docstrings.get(name) or "").partition("\n")[0]


def find_model(name: str | type) -> ModelEntry:
    """A plug-in is read here, once. From then on it travels as the entry's `plugins`."""
    if isinstance(name, str) and ":" not in name and not name.endswith(".py"):
        name = choose(name, list_models(), "model")
        if (entry := list_models()[name]).layer or entry.network != "stack":
            return entry
    plugin = find_plugin(name)
    kind = kind_of(plugin)
    return ModelEntry(
        plugin.name,
        f"The plug-in {plugin.given}",
        network=WHOLE if kind.is_whole else "stack",
        needs_edge_features=kind.needs_edge_features,
        rules=(Rule(set={"model.edge_features": True}),) if kind.reads_edge_features else (),
        source_id=plugin.source_id,
        plugins=(plugin,),
    )


@functools.cache
def training_rules() -> tuple[Rule, ...]:
    return msgspec.convert(read_toml(_HERE / "training.toml")["rules"], tuple[Rule, ...])

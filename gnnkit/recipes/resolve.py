"""Settings resolve as recipe < `--config` < flags and `--set`."""

import functools
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from gnnkit.core.errors import InputError
from gnnkit.core.names import choose, normalise
from gnnkit.core.settings import build, flatten
from gnnkit.core.spec import MOST_PARAMETERS, SECTIONS, Published, Settings
from gnnkit.data.dataset import Dataset
from gnnkit.plugins.shelf import Shelf
from gnnkit.recipes.batching_checks import checked_batching
from gnnkit.recipes.catalog import ModelEntry, Rule, training_rules
from gnnkit.recipes.checks import check_pair, check_settings
from gnnkit.recipes.model_classes import WHOLE

DEFAULT_RECIPE = "default"
DEFAULT_BUDGET = 100_000
NETWORKS = ("stack", "encode-process-decode", "pre-norm")  # those that take any layer

_NETWORK = "model.network"
_BUDGET = ("params", "model.params")
_VARIANT_OF = {"zinc-full": "zinc", "pattern-v3": "pattern", "multitask-large": "multitask", "aqsol": "zinc"}
_ARGUMENT = re.compile(r"(model\.args|train\.sampler_args)\.(.+)")
# Changing one of these leaves the parameter count, and so a published width, as it is.
_SIZELESS = {
    f"model.{name}" for name in ["residual", "size_norm", "activation", "dropout", "input_dropout", "readout"]
}


@dataclass(frozen=True)
class Resolved:
    model: ModelEntry
    settings: Settings
    changes: dict[str, Any]
    published: Published | None
    departures: dict[str, Any] | None = None  # from a recipe other than the default


def parse_budget(budget: str | int) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([km]?)", re.sub(r"[_,](?=\d{3})", "", str(budget).strip().lower()))
    count = round(float(match[1]) * {"": 1, "k": 1e3, "m": 1e6}[match[2]]) if match else 0
    if count < 1:
        raise InputError(f"--params takes a count such as 100k, 1.5m or 25000, not {budget!r}", about=_BUDGET)
    if count > MOST_PARAMETERS:
        raise InputError(f"--params {budget} is above the limit of {MOST_PARAMETERS:,}", about=_BUDGET)
    return count


class Recipe:
    """One recipe for one model on one dataset. The pair is checked, and its rules are picked, only here."""

    def __init__(
        self, model: ModelEntry, dataset: Dataset, name: str | None = None, shelf: Shelf | None = None
    ) -> None:
        check_pair(model, dataset)
        self._shelf = shelf or Shelf()
        self.model, self.dataset, self._rules = model, dataset, _rules(model, dataset)
        usable = [rule for rule in self._rules if model.network == "stack" or _NETWORK not in rule.set]
        known = {DEFAULT_RECIPE, *(rule.recipe for rule in usable if rule.recipe)}
        self.name = choose(name or DEFAULT_RECIPE, known, f"recipe for {model.name} on {dataset.name}:")
        self._usual_network = network = _network(model, self._rules, DEFAULT_RECIPE)
        self._default = _at_own_budget(_for(network, model, self._rules), DEFAULT_RECIPE, dataset).flat()

    @functools.cached_property
    def settings(self) -> Settings:
        """Where the user changes nothing."""
        return self.resolve({}).settings

    def for_training(self, overrides: Mapping[str, Any], params: str | int | None = None) -> Resolved:
        found = self.resolve(overrides, params)
        settings, changes = checked_batching(found.model, self.dataset, found.settings, found.changes)
        return replace(found, settings=settings, changes=changes)

    def resolve(self, overrides: Mapping[str, Any], params: str | int | None = None) -> Resolved:
        model, dataset, recipe, rules = self.model, self.dataset, self.name, self._rules
        overrides = {_NETWORK if normalise(key) == _NETWORK else key: v for key, v in overrides.items()}
        network = _network(model, rules, recipe, overrides.pop(_NETWORK, None))
        own_network = network == _network(model, rules, recipe)
        rules = _for(network, model, rules)
        spelt_as, usual_budget = _at_own_budget(rules, recipe, dataset), _own_budget(rules)
        given = {canonical_key(key, spelt_as): value for key, value in overrides.items()}
        params = _asked_budget(params, given.pop("model.params", None))
        budget = params or usual_budget

        values, published = _apply(rules, recipe, params, dataset)
        as_published = _settings(values)
        asked, before = _settings(values | given).flat(), as_published.flat()
        changed = {key for key in given if asked[key] != before.get(key)}
        if "model.width" in given and asked["model.width"] is not None and params is not None:
            raise InputError("give --params or model.width, not both", about=("params", "model.width"))
        reshaped = any(
            key.startswith(("model.", "data.inputs", "data.features", "data.transform"))
            for key in changed - _SIZELESS
        )
        if "model.width" in changed:
            if asked["model.width"] is None and model.fixes("model.params"):
                cause = f"{model.name} is not sized by a budget, so model.width cannot be none"
                raise InputError(cause, about="model.width")
            values |= {"model.params": None if asked["model.width"] else budget, "model.last_width": None}
        elif params is not None and reshaped and "model.params" not in model.fixed:
            values |= {"model.params": budget, "model.width": None, "model.last_width": None}
        values["optim.warmup"] = warmup_for(asked["train.epochs"], before)
        settings = self._shelf.pin(_settings(values | given))
        layers = [model.layer, *(rule.layer for rule in rules if rule.layer and rule.recipe == recipe)]
        model = msgspec.structs.replace(model, network=network.replace("-", "_"), layer=layers[-1])
        check_settings(
            model, dataset, settings, changed | ({"model.params"} if budget != usual_budget else set())
        )

        changes = {key: value for key, value in settings.flat().items() if value != self._default.get(key)}
        changes |= {} if network == self._usual_network else {_NETWORK: network}
        comparable = dataset.standard and own_network and changed <= {"train.backend", "data.max_memory"}
        own = spelt_as.flat()
        departures = {key: value for key, value in settings.flat().items() if value != own.get(key)}
        departures |= {} if own_network else {_NETWORK: network}
        named = recipe != DEFAULT_RECIPE
        return Resolved(
            model, settings, changes, published if comparable else None, departures if named else None
        )


def warmup_for(epochs: int, recipe: Mapping[str, Any]) -> int:
    """Fewer epochs shorten the recipe's warm-up, since a short run must not be all warm-up."""
    if epochs >= recipe["train.epochs"]:
        return recipe["optim.warmup"]
    return min(math.ceil(epochs / recipe["train.epochs"] * recipe["optim.warmup"]), epochs - 1)


def _asked_budget(params: str | int | None, setting: str | int | None) -> int | None:
    budgets = {parse_budget(each) for each in (params, setting) if each is not None}
    if len(budgets) > 1:
        cause = f"--params {params} contradicts model.params = {setting}; give the budget once"
        raise InputError(cause, about=_BUDGET)
    return budgets.pop() if budgets else None


def canonical_key(key: str, recipe: Settings) -> str:
    """The setting that `key` spells. `model.towers` is short for `model.args.towers`."""
    if _ARGUMENT.fullmatch(key):
        spellings = {normalise(each): each for each in recipe.flat()}
        return spellings.get(normalise(key), key)
    short = {f"model.{name}": f"model.args.{name}" for name in recipe.model.args}
    names = short | {name: name for name in [*recipe.flat(), _NETWORK] if not _ARGUMENT.fullmatch(name)}
    return names[choose(key, names, "setting")]


def _rules(model: ModelEntry, dataset: Dataset) -> list[Rule]:
    """Those that cover the dataset, each with all that it sets there under dotted names."""
    entry = dataset.entry.removesuffix("-official")
    own_names, links = {entry, _VARIANT_OF.get(entry, entry.partition("-link-")[0])}, dataset.schema.links
    rules, general = [], training_rules()
    for index, rule in enumerate((*general, *model.rules)):
        if rule.links and not links:
            continue
        names = own_names if rule.links == links else set()
        if (rule.datasets and names.isdisjoint(rule.datasets)) or rule.one_graph == (len(dataset) > 1):
            continue
        values = flatten(rule.set)
        for key, value in flatten(rule.per_dataset).items():
            setting, _, name = key.rpartition(".")
            values |= {setting: value} if name in names else {}
        if index < len(general):
            values = {key: each for key, each in values.items() if not model.fixes(key.replace("more_", ""))}
            if not values:  # so that a recipe which could change nothing is not offered
                continue
        rules.append(msgspec.structs.replace(rule, set=values))
    if links and model.one_graph:
        rules.append(Rule(set={"train.hide_links": False}))
    return rules


def _network(model: ModelEntry, rules: list[Rule], recipe: str, asked: object = None) -> str:
    """The rules or the user choose the network for a layer. A model with a network of its own keeps it."""
    # Stored runs stacked PyG's whole models, and asking for a network still reaches those runs.
    stacks_a_whole_model = model.network == WHOLE and asked not in (None, WHOLE)
    if (model.network != "stack" and not stacks_a_whole_model) or model.fixes(_NETWORK):
        if asked is not None and normalise(str(asked)) != normalise(model.network):
            raise InputError(f"setting {_NETWORK} cannot be changed for {model.name}", about=_NETWORK)
        return model.network
    choosing = [rule for rule in rules if _NETWORK in rule.set]
    chosen = [rule.set[_NETWORK] for name in (None, recipe) for rule in choosing if rule.recipe == name]
    return choose(str(["stack", *chosen][-1] if asked is None else asked), NETWORKS, _NETWORK)


def _for(network: str, model: ModelEntry, rules: list[Rule]) -> list[Rule]:
    """A model's rules assume its own network, so those for another one are laid on top."""
    network = "stack" if network == WHOLE else network  # a user's model is trained as the baselines are
    suited = [rule for rule in rules if rule.network in (None, network)]
    return sorted(suited, key=lambda rule: rule.network not in (None, model.network))


def _own_budget(rules: list[Rule]) -> int:
    budgets = [rule.default_budget for rule in rules if rule.default_budget]
    return parse_budget(budgets[-1]) if budgets else DEFAULT_BUDGET


def _at_own_budget(rules: list[Rule], recipe: str, dataset: Dataset) -> Settings:
    return _settings(_apply(rules, recipe, None, dataset)[0])


def _apply(
    rules: list[Rule], recipe: str, asked: int | None, dataset: Dataset
) -> tuple[dict, Published | None]:
    """A recipe is the default one with its own rules laid on top. `asked` is the user's budget."""
    values: dict[str, Any] = {}
    published, budget = None, asked or _own_budget(rules)
    for rule in rules:
        sized = asked is None if rule.budget == "own" else parse_budget(rule.budget or budget) == budget
        if rule.recipe not in (None, recipe) or not sized:
            continue
        if rule.layer:
            values = {key: each for key, each in values.items() if not key.startswith("model.args.")}
        values |= rule.set
        if (rule.recipe or DEFAULT_RECIPE) == recipe:
            published = rule.published.get(dataset.entry, published)
    values.pop(_NETWORK, None)
    if more := values.pop("data.more_features", None):
        values["data.features"] = list(dict.fromkeys([*values.get("data.features", ()), *more]))
    walks_edges = any(each.startswith("edge-walk") for each in values.get("data.features", ()))
    if not dataset.schema.at("edge", "input") and not walks_edges:
        values["model.edge_features"] = False
    if not values.get("model.edge_features"):
        values["model.edge_width"] = None
    if values.get("model.width") in (None, "none"):
        values |= {"model.params": budget, "model.width": None, "model.last_width": None}
    return values, published


def _settings(values: Mapping[str, Any]) -> Settings:
    sections: dict[str, dict[str, Any]] = {name: {} for name in SECTIONS}
    for key, value in values.items():
        if argument := _ARGUMENT.fullmatch(key):
            section, name = argument[1].split(".")
            sections[section].setdefault(name, {})[argument[2]] = _plain(value)
        else:
            section, name = key.split(".", 1)
            sections[section][name] = value
    return Settings(
        **{name: build(SECTIONS[name], each, prefix=f"{name}.") for name, each in sections.items()}
    )


def _plain(value: Any) -> Any:
    try:
        return msgspec.json.decode(msgspec.json.encode(value))
    except TypeError as error:
        raise InputError(f"a setting must be a number, text or a list of them, not {value!r}") from error

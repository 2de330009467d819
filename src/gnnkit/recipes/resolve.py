"""Settings resolve as recipe < `--config` < flags and `--set`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from gnnkit.core.errors import InputError
from gnnkit.core.names import choose, normalise
from gnnkit.core.settings import build, flatten
from gnnkit.core.spec import Published, Settings
from gnnkit.data.dataset import Dataset
from gnnkit.recipes.catalog import ModelEntry, Rule, training_rules
from gnnkit.recipes.checks import check_pair, check_settings

DEFAULT_RECIPE = "default"
DEFAULT_BUDGET = 100_000

_SECTIONS = {field.name: field.type for field in msgspec.structs.fields(Settings)}
_ARGUMENT = re.compile(r"(model\.args|train\.sampler_args)\.(.+)")
# Changing one of these leaves the parameter count, and so a published width, as it is.
_SIZELESS = {
    f"model.{name}" for name in ["residual", "size_norm", "activation", "dropout", "input_dropout", "readout"]
}


@dataclass(frozen=True)
class Resolved:
    settings: Settings
    recipe: str
    changes: dict[str, Any]
    published: Published | None


def parse_budget(budget: str | int) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([km]?)", re.sub(r"[_,](?=\d{3})", "", str(budget).strip().lower()))
    count = round(float(match[1]) * {"": 1, "k": 1e3, "m": 1e6}[match[2]]) if match else 0
    if count < 1:
        raise InputError(f"--params takes a count such as 100k, 1.5m or 25000, not {budget!r}")
    return count


def resolve(
    model: ModelEntry,
    dataset: Dataset,
    *,
    recipe: str | None = None,
    params: str | int | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Resolved:
    check_pair(model, dataset)
    rules = [rule for rule in (*training_rules(), *model.rules) if _covers(rule, dataset)]
    known = {DEFAULT_RECIPE, *(rule.recipe for rule in rules if rule.recipe)}
    recipe = choose(recipe or DEFAULT_RECIPE, known, f"recipe for {model.name} on {dataset.name}:")
    default = _settings(_apply(rules, DEFAULT_RECIPE, DEFAULT_BUDGET, dataset)[0])
    given = {canonical_key(key, default): value for key, value in (overrides or {}).items()}
    in_settings = given.pop("model.params", None)
    params = in_settings if params is None else params
    budget = DEFAULT_BUDGET if params is None else parse_budget(params)

    values, published = _apply(rules, recipe, budget, dataset)
    as_published = _settings(values)
    asked, before = _settings(values | given).flat(), as_published.flat()
    changed = {key for key in given if asked[key] != before.get(key)}
    if "model.width" in given and params is not None:
        raise InputError("give --params or model.width, not both")
    reshaped = any(key.startswith(("model.", "data.inputs", "data.features")) for key in changed - _SIZELESS)
    if "model.width" in changed:
        values |= {"model.params": None, "model.last_width": None}
    elif params is not None and reshaped and "model.params" not in model.fixed:
        values |= {"model.params": budget, "model.width": None, "model.last_width": None}
    settings = _settings(values | given)
    check_settings(
        model, dataset, settings, changed | ({"model.params"} if budget != DEFAULT_BUDGET else set())
    )

    usual = default.flat()
    changes = {key: value for key, value in settings.flat().items() if value != usual.get(key)}
    comparable = dataset.standard and changed <= {"train.backend", "data.max_memory"}
    return Resolved(settings, recipe, changes, published if comparable else None)


def canonical_key(key: str, recipe: Settings) -> str:
    """The setting that `key` spells. `model.towers` is short for `model.args.towers`."""
    if _ARGUMENT.fullmatch(key):
        spellings = {normalise(each): each for each in recipe.flat()}
        return spellings.get(normalise(key), key)
    short = {f"model.{name}": f"model.args.{name}" for name in recipe.model.args}
    names = short | {name: name for name in recipe.flat() if not _ARGUMENT.fullmatch(name)}
    return names[choose(key, names, "setting")]


def _covers(rule: Rule, dataset: Dataset) -> bool:
    return not rule.datasets or dataset.entry.removesuffix("-official") in rule.datasets


def _apply(rules: list[Rule], recipe: str, budget: int, dataset: Dataset) -> tuple[dict, Published | None]:
    """A recipe is the default one with its own rules laid on top."""
    values: dict[str, Any] = {}
    published = None
    for rule in rules:
        if rule.recipe not in (None, recipe) or (rule.budget and parse_budget(rule.budget) != budget):
            continue
        values |= flatten(rule.set)
        if (rule.recipe or DEFAULT_RECIPE) == recipe:
            published = rule.published.get(dataset.entry, published)
    if not dataset.schema.at("edge", "input"):
        values["model.edge_features"] = False
    if not values.get("model.edge_features"):
        values["model.edge_width"] = None
    if values.get("model.width") in (None, "none"):
        values |= {"model.params": budget, "model.width": None, "model.last_width": None}
    return values, published


def _settings(values: Mapping[str, Any]) -> Settings:
    sections: dict[str, dict[str, Any]] = {name: {} for name in _SECTIONS}
    for key, value in values.items():
        if argument := _ARGUMENT.fullmatch(key):
            section, name = argument[1].split(".")
            sections[section].setdefault(name, {})[argument[2]] = _plain(value)
        else:
            section, name = key.split(".", 1)
            sections[section][name] = value
    return Settings(
        **{name: build(_SECTIONS[name], each, prefix=f"{name}.") for name, each in sections.items()}
    )


def _plain(value: Any) -> Any:
    try:
        return msgspec.json.decode(msgspec.json.encode(value))
    except TypeError as error:
        raise InputError(f"a setting must be a number, text or a list of them, not {value!r}") from error

"""Names for rows, long enough to tell them apart and no longer."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gnnkit.core.ids import short
from gnnkit.core.settings import format_setting

# Other settings drag these along: a new depth under a budget clears the published width.
SIZES = frozenset({"model.params", "model.width", "model.last_width", "model.edge_width"})


@dataclass(frozen=True)
class Variant:
    """A model with its settings. `changes` are from the default recipe, and `departures` from its own."""

    model: str
    row_id: str
    changes: dict[str, Any]
    settings: dict[str, Any]
    shipped: bool = False
    title: str | None = None  # a study's label
    edits: tuple[str, ...] = ()  # the versions of its code, where the report holds other versions too
    recipe: str | None = None  # None: the default
    departures: dict[str, Any] | None = None  # None where the run does not say

    @property
    def method(self) -> tuple[str | None, str, bool]:
        """Equal for the rows of which one wins on validation."""
        return self.title, self.model, self.shipped

    @property
    def brief_changes(self) -> dict[str, Any]:
        if self.recipe is None or self.departures is None:
            return self.changes
        return {"recipe": self.recipe} | self.departures

    def without(self, keys: Collection[str]) -> "Variant":
        departures = self.departures and omit(self.departures, keys)
        return replace(
            self, changes=omit(self.changes, keys), settings=omit(self.settings, keys), departures=departures
        )


def omit(values: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}


def common(mappings: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The items that all the mappings hold."""
    return {
        key: value
        for key, value in mappings[0].items()
        if all(key in other and other[key] == value for other in mappings)
    }


def assignments(values: Mapping[str, Any]) -> list[str]:
    return [
        f"{key}={format_setting(value)}"
        for key, value in values.items()
        if value is not None or key not in SIZES
    ]


def tell_apart(variants: Sequence[Variant]) -> list[str]:
    """A distinct label for each: its model, and the changes that not all of them share.

    A study's label stands for the model, and for the changes of all the rows that bear it.
    """
    shared = {
        title: common([each.changes for each in variants if title in (None, each.title)])
        for title in {each.title for each in variants}
    }
    details = [
        ["shipped"] * each.shipped + assignments(omit(each.changes, shared[each.title])) + [*each.edits]
        for each in variants
    ]
    for distinguish in (_by_model, _by_settings, _by_id):
        namesakes = defaultdict(list)
        for position, variant in enumerate(variants):
            namesakes[_label(variant, details[position])].append(position)
        for positions in (each for each in namesakes.values() if len(each) > 1):
            for position, more in zip(positions, distinguish([variants[i] for i in positions]), strict=True):
                details[position] += more
    return [_label(variant, each) for variant, each in zip(variants, details, strict=True)]


def with_details(name: str, details: list[str]) -> str:
    return f"{name} ({', '.join(details)})" if details else name


def _label(variant: Variant, details: list[str]) -> str:
    return with_details(variant.title or variant.model, details)


def _by_model(namesakes: list[Variant]) -> list[list[str]]:
    several = len({each.model for each in namesakes}) > 1
    return [[each.model] if several and each.title else [] for each in namesakes]


def _by_settings(namesakes: list[Variant]) -> list[list[str]]:
    """Equal changes give other settings where the default recipe itself has changed in between."""
    shared = common([each.settings for each in namesakes])
    return [assignments(omit(each.settings, shared)) for each in namesakes]


def _by_id(namesakes: list[Variant]) -> list[list[str]]:
    return [[f"id {short(each.row_id)}"] for each in namesakes]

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
    """A model with its settings."""

    model: str
    source_id: str | None
    row_id: str
    changes: dict[str, Any]
    settings: dict[str, Any]
    shipped: bool = False

    def without(self, keys: Collection[str]) -> "Variant":
        return replace(self, changes=_omit(self.changes, keys), settings=_omit(self.settings, keys))


def _omit(values: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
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
    """A distinct label for each: its model, and the changes that not all of them share."""
    shared = common([each.changes for each in variants])
    details = [["shipped"] * each.shipped + assignments(_omit(each.changes, shared)) for each in variants]
    for distinguish in (_by_source, _by_settings, _by_id):
        namesakes = defaultdict(list)
        for position, variant in enumerate(variants):
            namesakes[_label(variant, details[position])].append(position)
        for positions in namesakes.values():
            for position, more in zip(positions, distinguish([variants[i] for i in positions]), strict=True):
                details[position] += more
    return [_label(variant, each) for variant, each in zip(variants, details, strict=True)]


def _label(variant: Variant, details: list[str]) -> str:
    return f"{variant.model} ({', '.join(details)})" if details else variant.model


def _by_source(namesakes: list[Variant]) -> list[list[str]]:
    edited = len({each.source_id for each in namesakes}) > 1
    return [[f"source {short(each.source_id)}"] if edited and each.source_id else [] for each in namesakes]


def _by_settings(namesakes: list[Variant]) -> list[list[str]]:
    """Equal changes give other settings where the default recipe itself has changed in between."""
    shared = common([each.settings for each in namesakes])
    return [assignments(_omit(each.settings, shared)) for each in namesakes]


def _by_id(namesakes: list[Variant]) -> list[list[str]]:
    return [[f"id {short(each.row_id)}"] if len(namesakes) > 1 else [] for each in namesakes]

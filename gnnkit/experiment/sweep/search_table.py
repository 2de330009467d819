"""Reads a study's `[search]`."""

from collections.abc import Iterable, Mapping
from typing import Any

from gnnkit.core.errors import InputError
from gnnkit.core.names import choose
from gnnkit.core.spec import Settings
from gnnkit.experiment.sweep.study_text import Text, checked_table
from gnnkit.experiment.tuning.space import Axis, read_axis, written_axes

_MOST_TRIALS = 10_000
_COUNT = "a whole number from 1"
_SEARCH_KEYS: dict[str, tuple[Any, str]] = {
    "method": (str, '"tpe" or "random"'),
    "trials": (int, _COUNT),
    "wave": (int, _COUNT),
    "stop_after": (int, f"an epoch, {_COUNT}"),
    "space": (dict, "a table of lists and ranges, under [search.space]"),
}


def read_search(table: Mapping[str, Any], outer_keys: Iterable[str], text: Text) -> dict[str, Any]:
    """`outer_keys` are the study's own, which TOML puts in here if they stand below the heading."""
    homes = dict.fromkeys(_SEARCH_KEYS, "under [search]")
    homes |= dict.fromkeys(outer_keys, "above [search], or right under [[parts]]")
    for key in table:
        if key.partition(".")[0] in Settings.__struct_fields__:
            raise text.error(f"{key} must stand under [search.space]", key)
        if key in homes and key not in _SEARCH_KEYS:
            raise text.error(f"{key} must stand {homes[key]}", key)
    search = checked_table(table, _SEARCH_KEYS, text)
    for key, value in search.items():
        with text.blaming(key):
            if key == "method":
                search[key] = choose(value, ("tpe", "random"), "search method")
            elif key != "space" and value < 1:
                raise InputError(f"{key} must be {_SEARCH_KEYS[key][1]}, not {value}")
            elif key == "trials" and value > _MOST_TRIALS:
                raise InputError(f"trials is {value:,}, and the limit is {_MOST_TRIALS:,}")
    space: dict[str, Axis] = {}
    for key, written in written_axes(search.get("space", {})):
        with text.blaming(key):
            if key in homes:
                raise InputError(f"{key} must stand {homes[key]}")
            if key in space:
                raise InputError(f"{key} is given twice")
            space[key] = read_axis(key, written)
    return search | {"space": space}

"""Ablations: a table's rows set out against the values of one setting."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

from gnnkit.core.ids import canonical_json
from gnnkit.core.names import choose
from gnnkit.core.settings import format_setting
from gnnkit.reporting.labels import SIZES, Variant, common, tell_apart
from gnnkit.reporting.rows import Row
from gnnkit.reporting.tables import Table


@dataclass(frozen=True)
class Pivot:
    setting: str
    values: list[str]
    lines: dict[str, list[Row | None]]  # label -> the row at each value


def find_setting(name: str, rows: Iterable[Row]) -> str:
    """As with `--set`, `model.towers` is short for `model.args.towers`."""
    known = {key: key for row in rows for key in row.variant.settings}
    spellings = {key.replace("model.args.", "model."): key for key in known} | known
    return spellings[choose(name, [*spellings, "dataset", "target"], "setting")]  # those two, to be suggested


def make_pivot(table: Table, setting: str) -> Pivot | None:
    """None where no row has the setting."""
    rows = [row for row in (*table.rows, *table.unprinted) if setting in row.variant.settings]
    if not rows:
        return None
    ordered = sorted((row.variant.settings[setting] for row in rows), key=_order)
    values = list(dict.fromkeys(map(format_setting, ordered)))
    lines = _lines(rows, setting)
    labels = tell_apart([replace(variant, changes=variant.brief_changes) for variant, _ in lines])
    cells = [{_value(row, setting): row for row in line} for _, line in lines]
    return Pivot(
        setting,
        values,
        {label: [*map(line.get, values)] for label, line in zip(labels, cells, strict=True)},
    )


def varying_sizes(rows: list[Row]) -> list[str]:
    settings = [row.variant.settings for row in rows]
    return sorted((SIZES & settings[0].keys()) - common(settings).keys())


def _value(row: Row, setting: str) -> str:
    return format_setting(row.variant.settings[setting])


def _order(value: Any) -> tuple[int, float, str]:
    if isinstance(value, (int, float)):
        return 1, value, ""
    return (0, 0, "") if value is None else (2, 0, format_setting(value))


def _lines(rows: list[Row], setting: str) -> list[tuple[Variant, list[Row]]]:
    """Rows share a line if they differ only in the setting and in sizes. No two ever share a cell."""
    lines = []
    for ignored in (SIZES | {setting}, {setting}):
        crowded = []
        for line in _alike(rows, ignored):
            if len({_value(row, setting) for row in line}) == len(line):
                lines.append((line[0].variant.without({setting, *varying_sizes(line)}), line))
            else:
                crowded += line
        rows = crowded
    return lines + [(row.variant.without({setting}), [row]) for row in rows]


def _alike(rows: list[Row], ignored: Collection[str]) -> Iterable[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        rest = row.variant.without(ignored)
        groups[rest.method, rest.edits, canonical_json(rest.settings)].append(row)
    return groups.values()

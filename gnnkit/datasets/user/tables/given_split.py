"""The split that a table gives: a column of train, val and test, or a column of marks for each part."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from gnnkit.data.cells import Survey, category_name
from gnnkit.data.records import PARTS
from gnnkit.datasets.user.common import SPLIT
from gnnkit.datasets.user.splits import SPELLINGS, names_parts
from gnnkit.datasets.user.tables.table import Table
from gnnkit.files.sheets import heading_key

_MASK = re.compile(rf"(is|in|mask)?({'|'.join(SPELLINGS)})(mask|set)?(\[?\d*\]?)")
_MARKS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "x"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n", ""), False),
}


class GivenSplit(NamedTuple):
    used: list[int]  # one column of parts, or a mask for each part
    unused: list[int]  # further folds. Like the first, they are no inputs
    masks: bool

    def column(self, table: Table) -> int:
        """That of the parts' names."""
        if not self.masks:
            return self.used[0]
        masks = {at: (table.headings[at], _part_of_mask(table, at) or "") for at in self.used}
        return table.derive([", ".join(table.headings[at] for at in self.used)], partial(_part, masks))[0]


def given_split(table: Table, surveys: Mapping[int, Survey]) -> GivenSplit | None:
    """Among the columns surveyed. A heading such as `test` needs values that are marks, too."""
    named = [at for at in surveys if at == table.find(SPLIT)]
    named += [at for at, column in surveys.items() if at not in named and names_parts(column.names)]
    masks: dict[str, list[int]] = {part: [] for part in PARTS}
    for at, column in surveys.items():
        if (part := _part_of_mask(table, at)) and (
            "mask" in heading_key(table.headings[at]) or all(name.lower() in _MARKS for name in column.names)
        ):
            masks[part].append(at)
    every = [at for each in masks.values() for at in each]
    if len(every) == 1 and "mask" not in heading_key(table.headings[every[0]]):
        every = []  # alone, `train` or `valid` may as well describe the row
    if named:
        return GivenSplit(named[:1], [*named[1:], *every], masks=False)
    used = [each[0] for each in masks.values() if each]
    return GivenSplit(used, [at for at in every if at not in used], masks=True) if every else None


def _part_of_mask(table: Table, position: int) -> str | None:
    mask = _MASK.fullmatch(heading_key(table.headings[position]))
    if mask is None or (mask[4] and "mask" not in mask[0]):
        return None
    return PARTS[SPELLINGS[mask[2]]]


def _part(masks: Mapping[int, tuple[str, str]], cells: Sequence[str]) -> list[str]:
    marked = []
    for at, (heading, part) in masks.items():
        mark = _MARKS.get(category_name(cells[at].strip()).lower())
        if mark is None:
            raise ValueError(f"{heading!r} is {cells[at].strip()[:40]!r}, and a mask holds true or false")
        marked += [part] * mark
    if len(marked) > 1:
        raise ValueError(f"the masks put it in both {marked[0]} and {marked[1]}")
    return marked or [""]

"""Rows such as "Total" or "Mean", which people add to a table and which are no node, edge or graph."""

import re
from collections.abc import Sequence

from gnnkit.data.cells import identifier, is_gap
from gnnkit.datasets.user.tables.table import Table
from gnnkit.files.sheets import Row

_TOTAL = r"((grand|sub)[ -]?)?totals?|gesamt(summe)?|totale|totaal"
_OTHER = "sum|summe|mean|average|avg|median|count|std|min|max"
_IS_SUMMARY = re.compile(rf"({_TOTAL})\b.{{0,24}}|.{{0,24}} total:?|({_OTHER})[:.]?", re.IGNORECASE)
_NO_WORD = re.compile(r"[\W\d]*([eE][+-]?\d+)?")


def set_summaries_aside(tables: Sequence[Table]) -> None:
    """A graph of words may well have a node "total". So such a row stays if other rows use all its ids."""
    suspects = {
        table: {row.line: (row, word) for row in table.rows() if (word := _summary_word(table, row))}
        for table in tables
    }
    if not any(suspects.values()):
        return
    unused = {name for table in tables for row, _ in suspects[table].values() for name in _ids(table, row)}
    for table in tables:
        for row in table.rows():
            if row.line not in suspects[table]:
                unused.difference_update(_ids(table, row))
    for table in tables:
        for line, (row, word) in suspects[table].items():
            if row.fault or not (unused | {""}).isdisjoint(_ids(table, row)):
                table.summaries[line] = word


def _ids(table: Table, row: Row) -> list[str]:
    return [identifier(row.cells[at]) for at in table.id_positions]


def _summary_word(table: Table, row: Row) -> str | None:
    """It opens the row, or stands for an id, as in the subtotal of one graph."""
    first = next(at for at, cell in enumerate(row.cells) if cell.strip())
    at = next((at for at in (first, *table.keys) if _IS_SUMMARY.fullmatch(row.cells[at].strip())), None)
    if at is None:
        return None
    word = row.cells[at].strip()
    if "" in _ids(table, row):
        return word
    figures_only = all(
        is_gap(cell) or _NO_WORD.fullmatch(cell) for cell in map(str.strip, row.cells[at + 1 :])
    )
    # In any other column, the word may be a category or a name of a node that has no edges.
    in_place = at in table.id_positions or not table.headings[at]
    bare = re.fullmatch(rf"({_TOTAL}):?", word, re.IGNORECASE)
    if table.level != "edge" and bare and (in_place or figures_only):
        return word
    return word if in_place and figures_only else None

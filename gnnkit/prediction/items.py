"""What every kind of input gives `predict`: graphs, each with the rows that will show its predictions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gnnkit.core.errors import InputError
from gnnkit.data import cells
from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Schema
from gnnkit.datasets.user.tables.headers import Naming
from gnnkit.files.archives import Member


class Settings(Naming, frozen=True):
    smiles_column: str | None = None
    decimal: cells.Decimal = "auto"
    directed: bool | None = None  # None: as the training data was imported
    name: str | None = None  # of a TU set
    keep_repeated_edges: bool = False


@dataclass(frozen=True)
class Item:
    """One graph, or the reason why there is none."""

    record: GraphRecord | None
    rows: Sequence[Sequence[str | float | None]]  # one for each prediction
    note: str = ""
    lines: Sequence[int] = ()  # where the rows stand in their file, if graphs may be mixed there
    shown: Sequence[int] = ()  # which of the graph's predictions the rows are for, if not for all


@dataclass(frozen=True)
class Inputs:
    """In the records, a categorical field holds names, or else numbers in `schema`'s vocabulary."""

    headings: Sequence[str]
    schema: Schema
    items: Iterable[Item]
    settings: frozenset[str]  # those that have an effect on this kind of file, beside the limits
    scattered: bool = False  # the rows must be put back in the order of their `lines`
    numbers_only: bool = False  # its categories have no names of their own
    members: Sequence[Member] = ()  # the files that are read, where they were looked for
    changes: Callable[[], Sequence[str]] = list  # how the files were read, once they have been


def note_of(faults: Sequence[InputError]) -> str:
    if not faults:
        return ""
    first, more = faults[0], f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
    name = first.path and Path(first.path).name
    return f"{InputError(first.cause, path=name, line=first.line, column=first.column)}{more}"

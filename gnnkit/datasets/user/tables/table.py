"""A sheet of nodes, edges or graphs: its id columns, and the columns that are worked out from others."""

from collections.abc import Callable, Iterator, Sequence

from gnnkit.core.errors import InputError
from gnnkit.data.cells import identifier
from gnnkit.data.schema import Level
from gnnkit.datasets.user.tables.headers import KEYS, Start
from gnnkit.files.archives import Member
from gnnkit.files.sheets import Row, Sheet, heading_key

Derive = Callable[[Sequence[str]], Sequence[str]]  # from a row's cells; raises ValueError with the cause

_SUMMARIES_SHOWN = 3


class Table(Sheet):
    def __init__(self, member: Member, level: Level, start: Start) -> None:
        super().__init__(member, start.header.cells[start.keys[0]].strip(), header=start.header)
        self.level, self.keys, self.graph_at, self.guessed = level, start.keys, start.graph_at, start.guessed
        self.width = len(self.headings)  # of the file itself
        self.summaries: dict[int, str] = {}  # by line, the word that marks each row such as a total
        self._derived: list[tuple[int, Derive]] = []
        for at in self.id_positions:
            self.find(self.headings[at])  # refuses a heading that stands twice

    @property
    def id_positions(self) -> tuple[int, ...]:
        return (
            self.keys if self.graph_at is None or self.graph_at in self.keys else (self.graph_at, *self.keys)
        )

    @property
    def hint(self) -> str:
        """What to try where ids do not match, if the id columns were not named as gnnkit names them."""
        if [heading_key(self.headings[at]) for at in self.keys] == list(map(heading_key, KEYS[self.level])):
            return ""
        return f" ({self._ids_taken(advise=True)})"

    def find(self, name: str) -> int | None:
        """Without a header, a column is also known by its number."""
        number = heading_key(name).removeprefix("column")
        if not self.header.written and number.isdecimal() and 0 < int(number) <= self.width:
            return int(number) - 1
        return super().find(name)

    def derive(self, headings: Sequence[str], derive: Derive) -> list[int]:
        """Add columns to every row, and give their positions."""
        self._derived.append((len(headings), derive))
        self._add_headings(headings)
        return list(range(len(self.headings) - len(headings), len(self.headings)))

    def rows(self, *, keep_gaps: bool = False) -> Iterator[Row]:
        for row in super().rows(keep_gaps=keep_gaps):
            if row.line not in self.summaries:
                yield self._extended(row) if self._derived else row

    def ids(self) -> set[str]:
        return {identifier(row.cells[at]) for row in self.rows() for at in self.id_positions}

    def changes(self) -> list[str]:
        changes = super().changes()
        if not self.header.written:
            names = ", ".join(self.header.cells[:6]) + ", ..." * (self.width > 6)
            changes.append(f"{self.label} has no header: its columns are read as {names}.")
        elif self.hint:
            changes.append(f"In {self.label}, {self._ids_taken(advise=self.guessed)}.")
        summaries = [f"line {line} ({word!r})" for line, word in self.summaries.items()]
        if summaries:
            more = len(summaries) - _SUMMARIES_SHOWN
            places = ", ".join(summaries[:_SUMMARIES_SHOWN]) + f" and {more:,} more" * (more > 0)
            changes.append(f"Passed over {places} of {self.label}, as a summary and no {self.level}.")
        return changes

    def lacks(self, setting: str, name: str) -> InputError:
        how = "COLUMN" if self.header.written else "NUMBER"
        cause = f"there is no column {name!r}; name the one that holds it with --set {setting}={how}"
        return self.error(cause, self.header_line)

    def _ids_taken(self, *, advise: bool) -> str:
        taken = " and ".join(repr(self.headings[at]) for at in self.keys)
        settings = " ".join(f"--set {key}=COLUMN" for key in KEYS[self.level])
        what = "an edge's ends are" if self.level == "edge" else f"a {self.level}'s id is"
        return f"{what} taken from {taken}" + f"; {settings} changes that" * advise

    def _extended(self, row: Row) -> Row:
        cells, fault = list(row.cells), row.fault
        for count, derive in self._derived:
            try:
                cells += derive(row.cells)
            except ValueError as error:
                cells, fault = cells + [""] * count, fault or str(error)
        return Row(row.line, cells, fault)

"""Which rows the user asks for by name."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from gnnkit.core.errors import InputError
from gnnkit.core.names import normalise, suggest
from gnnkit.reporting.rows import Row


@dataclass(frozen=True)
class Selection:
    winners: bool = False
    only: tuple[str, ...] = ()
    reference: str | None = None
    paired: bool = False  # the reference comes from --ablate, not --baseline

    @property
    def flag(self) -> str:
        return "--ablate" if self.paired else "--baseline"

    def keeps(self, row: Row) -> bool:
        wanted = not self.only or any(_fits(row, pattern) for pattern in self.only)
        return wanted and (row.winner or not self.winners)

    def check_names(self, rows: list[Row]) -> None:
        known = {name for row in rows for name in (row.model, row.name)}
        for pattern in self.only:
            if not any(_fits(row, pattern) for row in rows):
                raise InputError(f"--only {pattern!r} fits no row. {suggest(pattern, known)}")
        if self.reference is not None and not _named(rows, self.reference):
            raise InputError(f"{self.flag} {self.reference!r} names no row. {suggest(self.reference, known)}")

    def find_reference(self, rows: list[Row], table: str) -> Row | None:
        """A row that the filters keep comes first, so with `winners` a model's name means its winner."""
        if self.reference is None:
            return None
        found = _named([*filter(self.keeps, rows)], self.reference) or _named(rows, self.reference)
        if len(found) > 1:
            labels = ", ".join(repr(row.name) for row in found)
            raise InputError(
                f"{self.flag} {self.reference!r} fits several rows on {table}; give one of {labels}, "
                "or add --winners"
            )
        return found[0] if found else None


def _spellings(row: Row) -> list[list[str]]:
    """From those that tell rows apart best."""
    return [[row.label], [row.name, *row.aliases], [row.variant.title or row.model], [row.model]]


def _named(rows: list[Row], wanted: str) -> list[Row]:
    for names in zip(*map(_spellings, rows), strict=True):
        found = [
            row for row, own in zip(rows, names, strict=True) if normalise(wanted) in map(normalise, own)
        ]
        if found:
            return found
    return []


def _fits(row: Row, pattern: str) -> bool:
    literal_brackets = normalise(pattern).replace("[", "[[]")
    return any(fnmatchcase(normalise(name), literal_brackets) for own in _spellings(row) for name in own)

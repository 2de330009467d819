"""How the quick form of a dataset, and so every run on it, is known."""

from collections.abc import Iterable

# Stored datasets and runs hold this start, so it must not change.
_START = "Quick form:"
QUICK_NOTE = f"{_START} it only shows that a study runs, and its scores are not comparable with any others."


def is_quick(notes: Iterable[str]) -> bool:
    return any(note.startswith(_START) for note in notes)

"""Names ignore case, `_` equals `-`, and a mistyped one gets a suggestion."""

import difflib
from collections.abc import Iterable, Mapping
from typing import TypeVar

from gnnkit.core.errors import InputError

T = TypeVar("T")


def normalise(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known name, or all of them when none is near."""
    spellings = {normalise(each): each for each in known}
    wanted = normalise(name)
    same_ending = [each for each in spellings if each.rpartition(".")[2] == wanted.rpartition(".")[2]]
    nearest = same_ending or difflib.get_close_matches(wanted, spellings, n=1)
    if nearest:
        return f"Did you mean {spellings[nearest[0]]!r}?"
    return f"Choose from: {', '.join(sorted(spellings.values()))}." if spellings else "There are none."


def choose(name: str, known: Iterable[str], kind: str) -> str:
    """The known name that `name` spells. `kind` says what is being named, for the error."""
    known = list(known)
    for each in known:
        if normalise(each) == normalise(name):
            return each
    raise InputError(f"unknown {kind} {name!r}. {suggest(name, known)}", about=(name, kind))


def at_fault(error: InputError, names: Iterable[str]) -> str | None:
    """The first of `names` that the error is about."""
    return next((name for name in names if normalise(name) in map(normalise, error.about)), None)


def look_up(name: str, table: Mapping[str, T], kind: str, setting: str) -> T:
    """For a name that goes into an id as it was typed, and so must have one spelling."""
    if name not in table:
        raise InputError(f"unknown {kind} {name!r}. {suggest(name, table)}", about=setting)
    return table[name]

"""A study's lines and tables, checked so that each mistake is told with its line."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from gnnkit.core.errors import InputError
from gnnkit.core.files import read_text
from gnnkit.core.names import at_fault, choose
from gnnkit.core.settings import flatten


@dataclass(frozen=True)
class Text:
    """Some lines of a study, by number. A TOML parser gives no places, so errors look theirs up here."""

    path: Path
    lines: list[tuple[int, str]]

    def line_of(self, word: str) -> int | None:
        """Where `word` is a key, a heading or a quoted value."""
        whole, last = (re.escape(each) for each in (word, word.rpartition(".")[2]))
        key = r"""(^|[\s{{,.])["']?{}["']?\s*[=.]"""
        patterns = [
            key.format(whole),
            rf"""["']{whole}["']""",
            rf"^\s*\[+\s*(\w+\.)*{whole}\b",
            key.format(last),
        ]
        found = (n for pattern in patterns for n, line in self.lines if re.search(pattern, line))
        return next(found, None)

    def error(self, cause: str, word: str) -> InputError:
        first = self.lines[0][0] if self.lines else 1
        return InputError(cause, path=self.path, line=self.line_of(word) or first)

    @contextmanager
    def blaming(self, word: str, *suspects: str) -> Iterator[None]:
        """Give an error the line of the first suspect that it is about, or else that of `word`."""
        try:
            yield
        except InputError as error:
            raise self.error(str(error), at_fault(error, suspects) or word) from error


def read_texts(path: Path) -> list[Text]:
    """What stands outside `[[parts]]`, then each part."""
    content = read_text(path)
    lines = [(n, line) for n, line in enumerate(content.split("\n"), 1) if line.strip()[:1] not in ("", "#")]
    texts, within = [Text(path, [])], 0
    for number, line in lines:
        if re.match(r"\s*\[\[\s*parts\s*\]\]", line):
            texts.append(Text(path, []))
            within = -1
        elif re.match(r"\s*\[\s*(set|grid|search|slurm)\b", line):
            within = 0
        texts[within].lines.append((number, line))
    return texts


def checked_table(
    table: Mapping[str, Any], keys: Mapping[str, tuple[Any, str]], text: Text
) -> dict[str, Any]:
    checked = {}
    for written, value in table.items():
        with text.blaming(written):
            key = choose(written, keys, "key")
            kind, expected = keys[key]
            if key in checked:
                raise InputError(f"{key} is given twice")
            if isinstance(kind, list):
                value = value if isinstance(value, list) else [value]
                suits = bool(value) and all(type(each) is kind[0] for each in value)
            else:
                suits = isinstance(value, kind) and not isinstance(value, bool)
            if not suits:
                raise InputError(f"{key} must be {expected}, not {table[written]!r}")
            if isinstance(kind, list):
                refuse_repeats(key, value)
        checked[key] = flatten(value) if key in ("set", "grid") else value
    return checked


def refuse_repeats(key: str, values: list[Any]) -> None:
    for one, other in pairwise(sorted(map(repr, values))):
        if one == other:
            raise InputError(f"{key} holds {one} twice")

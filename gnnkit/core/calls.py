"""How a setting names a user's function: `file.py:name` or `module:name`, then any arguments after colons."""

import re
from dataclasses import dataclass
from typing import Any

from gnnkit.core.errors import InputError
from gnnkit.core.settings import format_setting, parse_value

_CALL = re.compile(r"(.+?)\s*:\s*([^\W\d]\w*)\s*((?::[^:]*)*)")


@dataclass(frozen=True)
class Call:
    place: str
    name: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]

    @classmethod
    def parse(cls, text: str) -> "Call":
        match = _CALL.fullmatch(text.strip())
        if not match:
            raise InputError(f"a function is named file.py:name or module:name, not {text!r}")
        arguments, keywords = [], {}
        for given in match[3].split(":")[1:]:
            key, equals, value = given.rpartition("=")
            if not value.strip():
                raise InputError(f"{text!r} has an empty argument")
            if equals:
                keywords[key.strip()] = _value(value)
            else:
                arguments.append(_value(value))
        return cls(match[1], match[2], tuple(arguments), keywords)

    @property
    def function(self) -> str:
        return f"{self.place}:{self.name}"

    def spelled(self, function: str) -> str:
        """In one way, so that equal calls have equal ids."""
        keywords = (f"{key}={_text(value)}" for key, value in sorted(self.keywords.items()))
        return ":".join([function, *map(_text, self.arguments), *keywords])


def names_code(text: str) -> bool:
    return bool(_CALL.fullmatch(text.strip())) or ".py" in text


def _value(text: str) -> Any:
    return None if text.strip().lower() == "none" else parse_value(text)


def _text(value: Any) -> str:
    text = format_setting(value)
    return text if _value(text) == value else repr(value)

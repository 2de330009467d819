"""Turning `KEY=VALUE` text and TOML tables into checked, typed settings."""

import re
import sys
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import msgspec

from gnnkit.core.errors import InputError
from gnnkit.core.names import choose

S = TypeVar("S", bound=msgspec.Struct)


def parse_value(text: str) -> Any:
    """A TOML value (`16`, `5e-4`, `true`, `[1, 2]`) where the text is one, else the text itself."""
    text = text.strip()
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        value = tomllib.loads(f"value = {'0' + text if text.startswith('.') else text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
    # A date or a `#` comment is TOML's reading, never the user's meaning.
    is_plain = isinstance(value, (int, float)) and "#" not in text
    return value if is_plain or isinstance(value, (str, list, dict)) else text


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    values = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set takes KEY=VALUE, not {assignment!r}")
        values[key.strip()] = parse_value(text)
    return values


def parse_size(size: int | str) -> int:
    """Bytes. 1GB is 10^9 of them, and 1GiB 2^30."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([kmgt])(i?))?b?", str(size).strip().lower())
    unit = (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ") if match else 0
    if not match or float(match[1]) * unit < 1:
        raise InputError(
            f"setting data.max_memory takes a size such as 500MB or 2GiB, not {size!r}",
            about="data.max_memory",
        )
    return round(float(match[1]) * unit)


def flatten(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """`{"model": {"layers": 4}}` as `{"model.layers": 4}`."""
    flat = {}
    for key, value in table.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def convert(key: str, value: Any, kind: Any) -> Any:
    """`value` as a `kind`. A list may be given as `a,b,c`, and `none` clears an optional setting."""
    readings = [value]
    if isinstance(value, str):
        readings.append([parse_value(part) for part in value.split(",") if part.strip()])
        if value.lower() == "none":
            readings = [None, value, []]
    elif isinstance(value, (int, float)) and not isinstance(value, bool):
        _finite(key, value)
        readings += [[value], *([int(value)] if value == int(value) else []), str(value)]
    problems = []
    for reading in readings:
        try:
            return _finite(key, msgspec.convert(reading, kind))
        except msgspec.ValidationError as error:
            problems.append(str(error))
    problem = next((each for each in problems if ", got `" not in each), problems[0])
    raise InputError(f"setting {key} cannot be {value!r}: {problem}{_choices(kind)}", about=key)


def _finite(key: str, value: Any) -> Any:
    for each in value if isinstance(value, (list, tuple)) else [value]:
        if isinstance(each, (int, float)) and not abs(each) <= sys.float_info.max:
            raise InputError(f"setting {key} must be finite, not {each}", about=key)
    return value


def _choices(kind: Any) -> str:
    described = msgspec.inspect.type_info(kind)
    for option in getattr(described, "types", [described]):
        option = getattr(option, "item_type", option)
        if isinstance(option, msgspec.inspect.LiteralType):
            return f". Choose from: {', '.join(map(str, option.values))}"
    return ""


def build(kind: type[S], values: Mapping[str, Any], *, prefix: str = "") -> S:
    """A settings struct from loose values. An unknown key is an error that suggests the nearest one."""
    fields = {prefix + field.name: field for field in msgspec.structs.fields(kind)}
    checked = {}
    for key, value in values.items():
        known = choose(prefix + key, fields, "setting")
        checked[fields[known].name] = convert(known, value, fields[known].type)
    for key, field in fields.items():
        if field.required and field.name not in checked:
            raise InputError(f"setting {key} is required")
    return kind(**checked)


def format_settings(values: Mapping[str, object]) -> str:
    return " ".join(f"{key}={format_setting(value)}" for key, value in values.items())


def format_setting(value: object) -> str:
    """As `--set` would take it."""
    if isinstance(value, dict) and value.keys() in ({"log"}, {"range"}):  # a search's range
        return "".join(f"{kind}({format_setting(ends)})" for kind, ends in value.items())
    if isinstance(value, (list, tuple)):
        return ",".join(map(format_setting, value)) or "[]"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)

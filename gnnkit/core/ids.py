"""Ids: SHA-256 of canonical JSON."""

import functools
import hashlib
import json
from pathlib import Path

import msgspec

SHORT = 12


def canonical_json(value: object) -> bytes:
    """One spelling for equal values, whatever the order of their keys."""
    plain = msgspec.to_builtins(_without_defaults(value), str_keys=True)
    return json.dumps(plain, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def _without_defaults(value: object) -> object:
    """msgspec leaves out a default only when it is the very same object, and an equal one must go too."""
    if isinstance(value, msgspec.Struct) and not value.__struct_config__.tag:
        omits = value.__struct_config__.omit_defaults
        return {
            name: _without_defaults(held)
            for attribute, name, default in _fields(type(value))
            if (held := getattr(value, attribute)) != default or not omits
        }
    if isinstance(value, dict):
        return {key: _without_defaults(each) for key, each in value.items()}
    return [_without_defaults(each) for each in value] if isinstance(value, (list, tuple)) else value


@functools.cache
def _fields(kind: type[msgspec.Struct]) -> list[tuple[str, str, object]]:
    return [
        (f.name, f.encode_name, f.default if f.default_factory is msgspec.NODEFAULT else f.default_factory())
        for f in msgspec.structs.fields(kind)
    ]


def id_of(value: object) -> str:
    return hashlib.sha256(canonical_json(value)).hexdigest()


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def short(full_id: str) -> str:
    """The prefix that stands for an id in folder names and messages."""
    return full_id[:SHORT]

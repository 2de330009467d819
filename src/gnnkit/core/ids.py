"""Ids: SHA-256 of canonical JSON."""

import hashlib
import json
from pathlib import Path

import msgspec

SHORT = 12


def canonical_json(value: object) -> bytes:
    """One spelling for equal values, whatever the order of their keys."""
    plain = msgspec.to_builtins(value, str_keys=True)
    return json.dumps(plain, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def id_of(value: object) -> str:
    return hashlib.sha256(canonical_json(value)).hexdigest()


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def short(full_id: str) -> str:
    """The prefix that stands for an id in folder names and messages."""
    return full_id[:SHORT]

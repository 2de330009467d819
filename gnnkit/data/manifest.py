"""`manifest.json`: what a stored dataset holds, and where it came from."""

from typing import Annotated, Any

import msgspec

from gnnkit.data.schema import Level, Schema

FORMAT_VERSION = 3
MANIFEST = "manifest.json"

FileName = Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*$")]


class StoredFile(msgspec.Struct, frozen=True):
    file: FileName
    bytes: int
    sha256: str


class Shard(StoredFile, frozen=True):
    graphs: Annotated[int, msgspec.Meta(ge=1)]


class Provenance(msgspec.Struct, frozen=True):
    """How the dataset was made. None of it enters the content id."""

    source: str
    source_version: int
    options: dict[str, Any]
    settings: dict[str, Any]
    inputs: dict[str, str]  # the SHA-256 of each file or folder that was read, by name
    versions: dict[str, str]
    created: str
    details: dict[str, Any] = {}  # the source's own
    terms: str = ""


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    name: str
    entry: str
    standard: bool
    content_id: str
    recipe_id: str
    graphs: int
    nodes: int
    edges: int
    folds: Annotated[int, msgspec.Meta(ge=1)]
    split_level: Level
    notes: list[str]
    changes: list[str]
    provenance: Provenance
    schema: Schema
    sizes: StoredFile
    splits: StoredFile
    shards: Annotated[list[Shard], msgspec.Meta(min_length=1)]

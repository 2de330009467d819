"""What was asked for, as it is hashed and recorded, and whether that is the catalogue's own dataset."""

from pathlib import Path
from typing import Any

import msgspec

from gnnkit.core.ids import file_checksum, id_of
from gnnkit.core.settings import build
from gnnkit.data.catalog import Published
from gnnkit.data.staging import Assembly
from gnnkit.datasets.source import FLAGS, TABLE_OPTIONS, IndexedPlan, Plan, Request, Source
from gnnkit.files.archives import Limits, files_under, printable


class Recipe(msgspec.Struct, frozen=True):
    """All that decides the graphs. Workers, shard size and limits do not."""

    source: str
    source_version: int
    options: dict[str, Any]
    settings: dict[str, Any]
    inputs: dict[str, str]
    details: dict[str, Any]


def recipe_of(module: Source, request: Request[Any], plan: Plan) -> Recipe:
    files = ("source", *TABLE_OPTIONS.values())
    options = {key: getattr(request, key) for key in FLAGS if key in module.OPTIONS and key not in files}
    options |= {TABLE_OPTIONS[level]: printable(path.name) for level, path in request.tables.items()}
    opened = [path for each in request.archives for path in each.paths]
    paths = [request.source, *request.tables.values()] if request.source else opened
    return Recipe(
        source=request.entry.source,
        source_version=module.VERSION,
        options={key: value for key, value in options.items() if value or key == "seed"},
        settings=_deciding(request.settings),
        inputs={printable(path.resolve().name): _checksum(path) for path in paths},
        details=dict(plan.fingerprint()) if isinstance(plan, IndexedPlan) else {},
    )


def recipe_id(recipe: Recipe, request: Request[Any], plan: Plan) -> str:
    counts = plan.counts if isinstance(plan, IndexedPlan) else None
    return id_of([request.entry.name, request.entry.variant, recipe, plan.schema, counts])


def _deciding(settings: msgspec.Struct) -> dict[str, Any]:
    values = msgspec.structs.asdict(settings)
    return {key: msgspec.to_builtins(values[key]) for key in values if key not in Limits.__struct_fields__}


def _checksum(path: Path) -> str:
    if not path.is_dir():
        return file_checksum(path)
    files = filter(Path.is_file, files_under(path))
    return id_of([[file.relative_to(path).as_posix(), file_checksum(file)] for file in files])


def size_mismatch(request: Request[Any], assembly: Assembly) -> list[str]:
    """A note, where a whole import is not of the published size."""
    published, graphs = request.entry.published, len(assembly.node_counts)
    found = Published(graphs, assembly.node_counts.mean(), assembly.edge_counts.mean())
    if published is None or published.matches(found) or (request.n and graphs < published.graphs):
        return []
    return [f"This is not the published {request.entry.name}: it has {found}, not {published}."]


def is_as_catalogued(module: Source, request: Request[Any], total: int) -> bool:
    entry = request.entry
    full = entry.published.graphs if entry.published else entry.counts.total if entry.counts else None
    return (
        not entry.general
        and total == full
        and request.seed == entry.seed
        and _deciding(request.settings) == _deciding(build(module.Settings, entry.settings))
    )

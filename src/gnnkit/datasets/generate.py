"""From a catalogue name to a stored dataset."""

import importlib.metadata
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec

from gnnkit.core import settings as settings_module
from gnnkit.core.errors import InputError
from gnnkit.core.files import sole_writer
from gnnkit.core.folders import PathLike, data_folder
from gnnkit.core.ids import file_checksum, id_of, short
from gnnkit.core.names import choose, normalise, suggest
from gnnkit.core.progress import log
from gnnkit.core.version import __version__
from gnnkit.data import store
from gnnkit.data.archives import Archive, Limits
from gnnkit.data.catalog import Entry, Published, load_catalog
from gnnkit.data.dataset import Dataset
from gnnkit.data.manifest import Manifest, Provenance
from gnnkit.data.staging import Assembly, Staging
from gnnkit.datasets.production import produce_indexed, produce_streamed
from gnnkit.datasets.source import FLAGS, IndexedPlan, Plan, Request, Source, StreamedPlan, find_source
from gnnkit.datasets.workers import available_cores

_OFFICIAL = "-official"


def generate(
    name: str,
    *,
    n: int | None = None,
    seed: int | None = None,
    source: PathLike | None = None,
    alias: str | None = None,
    workers: int | None = None,
    settings: Mapping[str, Any] | None = None,
    target: str | Sequence[str] | None = None,
    solver: str | None = None,
    skip_invalid: bool = False,
    data_dir: PathLike | None = None,
    catalog: PathLike | None = None,
) -> Dataset:
    """Make or import the catalogue's dataset `name`, and store it as the newest version of its name.

    `n` counts training graphs, and `source` is a local file or folder in place of the download.
    A generation that was stopped goes on from where it was, and a finished one is not repeated.
    """
    entries = load_catalog(catalog)
    entry = entries[choose(name, entries, "dataset")]
    module = find_source(entry.source)
    stored_name = _stored_name(entry, alias, entries)
    options = {"n": n, "seed": seed, "source": source, "target": target or None, "solver": solver}
    given = frozenset(
        key for key, value in {**options, "skip_invalid": skip_invalid or None}.items() if value is not None
    )
    for option in sorted(given - set(module.OPTIONS)):
        takes = ", ".join(flag for key, flag in FLAGS.items() if key in module.OPTIONS)
        raise InputError(
            f"{FLAGS[option]} has no effect on {entry.name}, which takes {takes or 'no options'}"
        )
    for flag, count in {"--n": n, "--workers": workers}.items():
        if count is not None and count < 1:
            raise InputError(f"{flag} must be at least 1, not {count}")

    changed = {normalise(key).replace("-", "_"): value for key, value in (settings or {}).items()}
    shard_size = changed.pop("shard_size", None)
    if shard_size is not None:
        shard_size = settings_module.convert("shard_size", shard_size, Annotated[int, msgspec.Meta(ge=1)])
    target = target or entry.target
    root = data_folder(data_dir).absolute()
    workshop = root / ".staging" / stored_name
    request = Request(
        entry=entry,
        settings=settings_module.build(module.Settings, {**entry.settings, **changed}),
        scratch=workshop / "scratch",
        downloads=root / ".downloads",
        n=n,
        seed=entry.seed if seed is None else seed,
        source=_existing(source or entry.path),
        target=(target,) if isinstance(target, str) else tuple(target),
        solver=solver,
        skip_invalid=skip_invalid,
        given=given,
        given_settings=frozenset(changed),
    )
    with _working_in(workshop, request):
        made = _make(module, request, stored_name, root, shard_size, workers)
    return Dataset(data_folder(data_dir) / made.path.relative_to(root))


def ensure_dataset(
    name: str, *, data_dir: PathLike | None = None, catalog: PathLike | None = None
) -> Dataset:
    """Load a dataset. One of the catalogue's that is missing is generated first, unless that takes hours."""
    try:
        return store.load_dataset(name, data_dir=data_dir)
    except store.DatasetNotFound as missing:
        entries = load_catalog(catalog)
        entry = entries.get(normalise(str(name)))
        if entry is None:
            if "@" in str(name) or Path(name).name != name:
                raise
            known = {*entries, *(dataset.name for dataset in store.list_versions(data_dir))}
            raise store.DatasetNotFound(f"unknown dataset {name!r}. {suggest(name, known)}") from missing
    if entry.slow:
        command = ["gnnkit", "generate", entry.name]
        for flag, value in {"--data-dir": data_dir, "--catalog": catalog}.items():
            command += [flag, str(value)] if value else []
        raise InputError(
            f"{entry.name} is not generated yet, and that takes hours. Run this first, "
            f"with --n for a smaller set:\n  {shlex.join(command)}"
        )
    log.info("%s is not in %s yet, so it is generated first", entry.name, data_folder(data_dir))
    return generate(entry.name, data_dir=data_dir, catalog=catalog)


def _stored_name(entry: Entry, alias: str | None, entries: Mapping[str, Entry]) -> str:
    name = store.checked_name(entry.name if alias is None else alias)
    if name != entry.name:
        if name.endswith(_OFFICIAL) or (name in entries and entry.name.endswith(_OFFICIAL)):
            raise InputError(f"--as {name} would mix official data with other data; choose another name")
        if name in entries:
            log.warning("the name %s will mean this %s data, not the catalogue's", name, entry.name)
    return name


def _existing(source: PathLike | None) -> Path | None:
    path = None if source is None else Path(source).expanduser()
    if path is not None and not path.exists():
        raise InputError("no such file or folder", path=path)
    return path


@contextmanager
def _working_in(workshop: Path, request: Request[Any]) -> Iterator[None]:
    """Hold a name's staging folder. Finished pieces outlast a failure; the source's own files do not."""
    with sole_writer(workshop):
        shutil.rmtree(request.scratch, ignore_errors=True)
        request.scratch.mkdir()
        try:
            yield
        finally:
            for archive in request.archives:
                archive.close()
            shutil.rmtree(request.scratch, ignore_errors=True)


def _make(
    module: Source, request: Request[Any], name: str, root: Path, shard_size: int | None, workers: int | None
) -> Dataset:
    plan = module.plan(request)
    recipe = _recipe(module, request)
    fingerprint = dict(plan.fingerprint()) if isinstance(plan, IndexedPlan) else {}
    recipe_id = id_of(
        [request.entry.name, request.entry.variant, recipe, fingerprint, plan.schema, _size(plan)]
    )
    staging = Staging(request.scratch.with_name(short(recipe_id)), plan.schema)
    shard_size = shard_size or plan.shard_size

    if isinstance(plan, IndexedPlan):
        if finished := _finished(root, name, recipe_id):
            return finished
        workers = workers or available_cores()
        total = produce_indexed(plan, staging, label=name, shard_size=shard_size, workers=workers)
    else:
        assert isinstance(plan, StreamedPlan)
        if workers and workers > 1:
            log.info("%s is read in order, so it needs only one of the %d workers", name, workers)
        total = produce_streamed(plan, staging, label=name, shard_size=shard_size)
    if not total:
        raise InputError("there are no graphs to store", path=request.source)

    splits = plan.splits()
    assembly = staging.assemble(total, shard_size, splits)
    remarks = plan.remarks(staging.read_back(assembly))
    mismatch = _mismatch(request, assembly)
    manifest = Manifest(
        name=name,
        entry=request.entry.name,
        standard=plan.standard and not mismatch and _is_as_catalogued(module, request, total),
        content_id=assembly.content_id,
        recipe_id=recipe_id,
        graphs=total,
        nodes=int(assembly.node_counts.sum()),
        edges=int(assembly.edge_counts.sum()),
        folds=len(splits),
        split_level=splits[0].level,
        notes=[*remarks.notes, *mismatch],
        changes=list(remarks.changes),
        provenance=Provenance(
            **recipe,
            versions={"gnnkit": __version__, "numpy": importlib.metadata.version("numpy")},
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            details={**fingerprint, **remarks.provenance},
        ),
        schema=plan.schema,
        sizes=assembly.sizes,
        splits=assembly.splits,
        shards=assembly.shards,
    )
    dataset = store.publish(assembly.folder, manifest, root)
    staging.clear()
    return dataset


def _size(plan: Plan) -> object:
    return plan.counts if isinstance(plan, IndexedPlan) else None


def _recipe(module: Source, request: Request[Any]) -> dict[str, Any]:
    """All that the request says about the graphs."""
    options = {key: getattr(request, key) for key in FLAGS if key in module.OPTIONS and key != "source"}
    paths = [request.source] if request.source else [path for each in request.archives for path in each.paths]
    return {
        "source": request.entry.source,
        "source_version": module.VERSION,
        "options": {key: value for key, value in options.items() if value or key == "seed"},
        "settings": _deciding(request.settings),
        "inputs": {path.absolute().name: _checksum(path) for path in paths},
    }


def _deciding(settings: msgspec.Struct) -> dict[str, Any]:
    values = msgspec.structs.asdict(settings)
    return {key: msgspec.to_builtins(values[key]) for key in values if key not in Limits.__struct_fields__}


def _checksum(path: Path) -> str:
    if not path.is_dir():
        return file_checksum(path)
    with Archive([path], Limits()) as folder:
        return id_of({str(member.path): file_checksum(path / member.path) for member in folder.members})


def _finished(root: Path, name: str, recipe_id: str) -> Dataset | None:
    for dataset in store.list_versions(root, name=name):
        if dataset.manifest.recipe_id == recipe_id and store.is_intact(dataset.path):
            log.info("%s is already generated", dataset.label)
            store.mark_latest(dataset)
            return dataset
    return None


def _mismatch(request: Request[Any], assembly: Assembly) -> list[str]:
    """A note, where a whole import is not of the published size."""
    published, graphs = request.entry.published, len(assembly.node_counts)
    found = Published(graphs, assembly.node_counts.mean(), assembly.edge_counts.mean())
    if published is None or published.matches(found) or (request.n and graphs < published.graphs):
        return []
    return [f"This is not the published {request.entry.name}: it has {found}, not {published}."]


def _is_as_catalogued(module: Source, request: Request[Any], total: int) -> bool:
    entry = request.entry
    full = entry.published.graphs if entry.published else entry.counts.total if entry.counts else None
    defaults = settings_module.build(module.Settings, entry.settings) if not entry.general else None
    return (
        defaults is not None
        and total == full
        and request.seed == entry.seed
        and _deciding(request.settings) == _deciding(defaults)
    )

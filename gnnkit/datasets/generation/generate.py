"""From a catalogue name to a stored dataset."""

import importlib.metadata
import os
import shlex
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import filelock
import msgspec

from gnnkit.core.errors import InputError, Stopped
from gnnkit.core.files import sole_writer
from gnnkit.core.folders import PathLike, data_folder
from gnnkit.core.ids import short
from gnnkit.core.names import choose, normalise, suggest
from gnnkit.core.progress import log
from gnnkit.core.settings import build, convert
from gnnkit.core.version import __version__
from gnnkit.data import store
from gnnkit.data.catalog import Entry, load_catalog
from gnnkit.data.dataset import Dataset
from gnnkit.data.manifest import Manifest, Provenance
from gnnkit.data.schema import Level
from gnnkit.data.staging import Staging
from gnnkit.datasets.generation.fill_staging import produce_indexed, produce_streamed, produce_whole
from gnnkit.datasets.generation.on_cluster import produce_on_cluster
from gnnkit.datasets.generation.recipe import is_as_catalogued, recipe_id, recipe_of, size_mismatch
from gnnkit.datasets.generation.scoring import Scoring, describe_scoring
from gnnkit.datasets.links.plan import LinkPlan
from gnnkit.datasets.links.settings import LinkRequest, asks_for_links, take_link_settings
from gnnkit.datasets.source import (
    FLAGS,
    TABLE_OPTIONS,
    IndexedPlan,
    Request,
    Source,
    StreamedPlan,
    WholePlan,
    find_source,
)
from gnnkit.executors import Executor
from gnnkit.executors.workers import available_cores
from gnnkit.files.archives import Limits

DOWNLOADS = ".downloads"

_OFFICIAL = "-official"
_LARGEST_COUNT = 100_000_000
_STAGING = ".staging"


def generate(
    name: str,
    *,
    n: int | None = None,
    seed: int | None = None,
    source: PathLike | Iterable[Any] | None = None,
    edges: PathLike | None = None,
    nodes: PathLike | None = None,
    graphs: PathLike | None = None,
    alias: str | None = None,
    workers: int | None = None,
    settings: Mapping[str, Any] | None = None,
    target: str | Sequence[str] | None = None,
    solver: str | None = None,
    skip_invalid: bool = False,
    cluster: Executor | None = None,
    data_dir: PathLike | None = None,
    downloads: PathLike | None = None,
    catalog: PathLike | None = None,
    warn: bool = True,
) -> Dataset:
    """Make or import the catalogue's dataset `name`, and store it as the newest version of its name.

    `n` counts training graphs, and `source` is a local file or folder in place of the download.
    For `pyg` it may also be a list of `Data` objects, or a PyG dataset.
    `edges`, `nodes` and `graphs` are the files of `tables`, where no folder holds them.
    A generation that was stopped goes on from where it was, and a finished one is not repeated.
    With a `cluster`, the graphs are made there, by `workers` processes in each job.
    Downloaded files are kept in `downloads`, by default within the data folder.
    With `warn`, the dataset's notes are logged, such as a leak between its parts.
    """
    entries = load_catalog(catalog)
    entry = entries[choose(name, entries, "dataset")]
    module = find_source(entry.source)
    changed = {normalise(key).replace("-", "_"): value for key, value in (settings or {}).items()}
    is_link = asks_for_links({**entry.settings, **changed})
    if alias is None and is_link and not asks_for_links(entry.settings):
        alias = f"{entry.name}-link"  # so that the name keeps its meaning
    stored_name = _stored_name(entry, alias, entries)
    options = {"n": n, "seed": seed, "source": source, "target": target or None, "solver": solver}
    tables = table_paths(edges, nodes, graphs)
    options |= {TABLE_OPTIONS[level]: path for level, path in tables.items()}
    given = frozenset(
        key for key, value in {**options, "skip_invalid": skip_invalid or None}.items() if value is not None
    )
    if is_link and target:
        raise InputError("--target has no effect with task=link, where the links are what is predicted")
    given -= {"seed"} if is_link else set()  # it splits the links, whatever the source
    for option in sorted(given - set(module.OPTIONS)):
        takes = ", ".join(flag for key, flag in FLAGS.items() if key in module.OPTIONS)
        raise InputError(
            f"{FLAGS[option]} has no effect on {entry.name}, which takes {takes or 'no options'}"
        )
    for flag, count in {"--n": n, "--workers": workers}.items():
        if count is not None and not 1 <= count <= _LARGEST_COUNT:
            raise InputError(f"{flag} must be from 1 to {_LARGEST_COUNT:,}, not {count}")

    objects = None
    if source is not None and not isinstance(source, (str, os.PathLike)):
        if entry.source != "pyg":
            raise InputError(
                f"{entry.name} reads a file or a folder, and source is a {type(source).__name__}"
            )
        objects, source = source, None

    shard_size = changed.pop("shard_size", None)
    if shard_size is not None:
        shard_size = convert("shard_size", shard_size, Annotated[int, msgspec.Meta(ge=1)])
    scoring = {key: changed.pop(key) for key in Scoring.__struct_fields__ if key in changed}
    own_scoring = {key: entry.settings[key] for key in Scoring.__struct_fields__ if key in entry.settings}
    own = {key: value for key, value in entry.settings.items() if key not in own_scoring}
    links = take_link_settings(own, changed)
    entry = msgspec.structs.replace(entry, settings=own)
    target = target or entry.target
    root = data_folder(data_dir).absolute()
    _keep_official_apart(entry, stored_name, root)
    workshop = root / _STAGING / stored_name
    request = Request(
        entry=entry,
        settings=build(module.Settings, {**entry.settings, **changed}),
        scratch=workshop / "scratch",
        downloads=Path(downloads).absolute() if downloads else root / DOWNLOADS,
        n=n,
        seed=entry.seed if seed is None else seed,
        source=_existing(source or entry.path) if objects is None else None,
        objects=objects,
        tables=tables,
        target=(target,) if isinstance(target, str) else tuple(target),
        solver=solver,
        skip_invalid=skip_invalid,
        given=given,
        given_settings=frozenset(changed),
    )
    with _working_in(workshop, request):
        made = _make(
            module,
            request,
            (build(Scoring, own_scoring), build(Scoring, own_scoring | scoring)),
            links,
            stored_name,
            root,
            shard_size,
            workers,
            cluster,
        )
    for note in made.notes if warn else ():
        log.warning("%s", note)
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
    # The runs of a study may all miss it at once. One generates it, and the others wait.
    queue = data_folder(data_dir) / _STAGING / f".{entry.name}.queue"
    queue.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(queue):
        with suppress(store.DatasetNotFound):
            return store.load_dataset(name, data_dir=data_dir)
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


def _keep_official_apart(entry: Entry, name: str, root: Path) -> None:
    for held in store.list_versions(root, name=name):
        if held.entry.endswith(_OFFICIAL) != entry.name.endswith(_OFFICIAL):
            raise InputError(
                f"--as {name} would mix official data with other data: it names {held.entry} already"
            )


def table_paths(edges: PathLike | None, nodes: PathLike | None, graphs: PathLike | None) -> dict[Level, Path]:
    paths = zip(TABLE_OPTIONS, map(_existing, (edges, nodes, graphs)), strict=True)
    return {level: path for level, path in paths if path}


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


@contextmanager
def _naming_source(request: Request[Any]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if error.path is not None or request.source is None:
            raise
        raise InputError(str(error), path=request.source) from error


def _make(
    module: Source,
    request: Request[Any],
    scorings: tuple[Scoring, Scoring],  # the catalogue's, and the one that applies
    links: LinkRequest | None,
    name: str,
    root: Path,
    shard_size: int | None,
    workers: int | None,
    cluster: Executor | None,
) -> Dataset:
    plan = module.plan(request)
    if links:
        with _naming_source(request):
            plan = LinkPlan(plan, request, links)
    catalogued, scoring = scorings
    usual, plan.schema = plan.schema, scoring.applied_to(plan.schema)
    plan.standard = plan.standard and (scoring == catalogued or plan.schema == usual)
    recipe = recipe_of(module, request, plan)
    recipe.settings.update(msgspec.to_builtins(scoring))
    if links:
        recipe.settings.update(msgspec.to_builtins(links.settings), task="link")
        recipe.options["seed"] = request.seed
    identity = recipe_id(recipe, request, plan)
    staging = Staging(request.scratch.with_name(short(identity)), plan.schema)
    shard_size = shard_size or plan.shard_size

    if isinstance(plan, IndexedPlan):
        if finished := _finished(root, name, identity):
            return finished
        workers = workers or (1 if cluster else available_cores())
        produce = partial(produce_on_cluster, cluster) if cluster else produce_indexed
        try:
            total = produce(plan, staging, label=name, shard_size=shard_size, workers=workers)
        except (KeyboardInterrupt, Stopped):
            log.info("The finished graphs are kept. The same command goes on from there.")
            raise
    else:
        assert isinstance(plan, (StreamedPlan, WholePlan))
        if cluster:
            raise InputError(f"{name} is read in order, so a cluster cannot share the work; leave out --on")
        if workers and workers > 1:
            log.info("%s is read in order, so it needs only one of the %d workers", name, workers)
        with _naming_source(request):
            if isinstance(plan, WholePlan):
                total = produce_whole(plan, staging, shard_size=shard_size)
            else:
                total = produce_streamed(plan, staging, label=name, shard_size=shard_size)
    if not total:
        raise InputError("there are no graphs to store", path=request.source)

    splits = plan.splits()
    assembly = staging.assemble(total, shard_size, splits)
    if isinstance(request.settings, Limits):
        request.settings.check_nodes(assembly.node_counts.max(), request.source or name)
    remarks = plan.remarks(staging.read_back(assembly))
    mismatch = size_mismatch(request, plan.as_read(assembly) if isinstance(plan, LinkPlan) else assembly)
    manifest = Manifest(
        format_version=plan.schema.format_version,
        name=name,
        entry=request.entry.name,
        standard=plan.standard and not mismatch and is_as_catalogued(module, request, total),
        content_id=assembly.content_id,
        recipe_id=identity,
        graphs=total,
        nodes=int(assembly.node_counts.sum()),
        edges=int(assembly.edge_counts.sum()),
        folds=len(splits),
        split_level=splits[0].level,
        notes=[*remarks.notes, *mismatch],
        changes=[*remarks.changes, *describe_scoring(plan.schema)],
        provenance=Provenance(
            **{**msgspec.structs.asdict(recipe), "details": {**recipe.details, **remarks.provenance}},
            versions={"gnnkit": __version__, "numpy": importlib.metadata.version("numpy")},
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            terms=request.entry.terms,
        ),
        schema=plan.schema,
        sizes=assembly.sizes,
        splits=assembly.splits,
        shards=assembly.shards,
    )
    dataset = store.publish(assembly.folder, manifest, root)
    staging.clear()
    return dataset


def _finished(root: Path, name: str, identity: str) -> Dataset | None:
    for dataset in store.list_versions(root, name=name):
        if dataset.manifest.recipe_id == identity and store.is_intact(dataset.path):
            log.info("%s is already generated", dataset.label)
            store.mark_latest(dataset)
            return dataset
    return None

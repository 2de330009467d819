"""The small copy of a dataset that `sweep --quick` trains on. It is stored as `NAME-quick`."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.folders import PathLike, data_folder
from gnnkit.core.ids import id_of
from gnnkit.core.names import normalise
from gnnkit.core.seeds import stream
from gnnkit.data import store
from gnnkit.data.catalog import load_catalog
from gnnkit.data.dataset import Dataset
from gnnkit.data.quick import QUICK_NOTE, is_quick
from gnnkit.data.records import PARTS, Array, Split
from gnnkit.data.schema import Field
from gnnkit.data.splits import Counts, stratified_folds
from gnnkit.data.staging import Staging
from gnnkit.datasets.generation.generate import DOWNLOADS, generate
from gnnkit.datasets.source import find_source

_FEWEST_GRAPHS, _MOST_GRAPHS, _EDGES = 8, 64, 50_000  # for training
_FOLDS = 3
# A store of its own, so that a small generation never becomes what its name means.
_SOURCES = ".quick"
# With it the content id differs from the original's, even where every graph is kept.
_MARK = Field("quick_form", "graph", "extra", "bool")


def quick_form(
    name: str, original: Dataset | None, data_dir: PathLike | None, catalog: PathLike | None, *, making: bool
) -> Dataset | None:
    """A sample of `original`; without one, of a small generation. None if it is not made yet."""
    root = data_folder(data_dir)
    if original is None:
        with suppress(store.DatasetNotFound):
            original = store.load_dataset(name, data_dir=root / _SOURCES)
    if original is None:
        if not making:
            return None
        original = _generate_small(name, root, catalog)
    if is_quick(original.notes):
        return original
    quick_name, identity = store.checked_name(f"{original.name}-quick"), id_of(["quick", original.content_id])
    held = store.list_versions(root, name=quick_name)
    if not all(is_quick(each.notes) for each in held):
        raise InputError(f"--quick needs the name {quick_name}, which a dataset has", path=root / quick_name)
    made = next((each for each in held if each.manifest.recipe_id == identity), None)
    return _store_sample(original, quick_name, identity, root) if made is None and making else made


def _generate_small(name: str, root: Path, catalog: PathLike | None) -> Dataset:
    entry = load_catalog(catalog)[normalise(name)]
    takes_n = entry.counts is not None and "n" in find_source(entry.source).OPTIONS
    n = (_FEWEST_GRAPHS if entry.slow else _MOST_GRAPHS) if takes_n else None
    return generate(
        name,
        n=n,
        workers=1,
        data_dir=root / _SOURCES,
        downloads=root / DOWNLOADS,
        catalog=catalog,
        warn=False,
    )


def _sample(original: Dataset) -> tuple[Array, list[Split]]:
    """The graphs that are kept, in order, and their splits."""
    first, rng = original.split(), stream(0, "quick")
    if first.level != "graph":
        return np.arange(len(original)), [original.split(k) for k in range(min(original.folds, _FOLDS))]
    count = int(np.clip(_EDGES / max(original.edge_counts.mean(), 1), _FEWEST_GRAPHS, _MOST_GRAPHS))
    most = Counts(count, count // 2, count // 2)
    parts = [np.sort(rng.permutation(first[part])[: most[part]]) for part in PARTS]
    kept = np.sort(np.concatenate(parts))
    if original.folds > 1:
        return kept, stratified_folds(np.zeros(len(kept)), _FOLDS, seed=0)
    train, val, test = map(kept.searchsorted, parts)
    return kept, [Split(train, val, test)]


def _store_sample(original: Dataset, name: str, identity: str, root: Path) -> Dataset:
    kept, splits = _sample(original)
    schema = msgspec.structs.replace(original.schema, fields=(*original.schema.fields, _MARK))
    records = map(original.graph, kept.tolist())
    (root / _SOURCES).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=root / _SOURCES) as folder:
        staging = Staging(Path(folder), schema)
        staging.add(0, (replace(each, graph={**each.graph, _MARK.name: np.array(True)}) for each in records))
        assembly = staging.assemble(len(kept), len(kept), splits)
        manifest = msgspec.structs.replace(
            original.manifest,
            name=name,
            standard=False,
            content_id=assembly.content_id,
            recipe_id=identity,
            graphs=len(kept),
            nodes=int(assembly.node_counts.sum()),
            edges=int(assembly.edge_counts.sum()),
            folds=len(splits),
            notes=[QUICK_NOTE, *original.notes],
            changes=[f"Kept {len(kept):,} of the {len(original):,} graphs of {original.label}."],
            schema=schema,
            sizes=assembly.sizes,
            splits=assembly.splits,
            shards=assembly.shards,
        )
        return store.publish(assembly.folder, manifest, root)

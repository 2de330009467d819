"""The data that a stored run was trained on, and whether other data repeats it."""

import numpy as np
from msgspec.structs import replace

from gnnkit.batching.parts import split_of
from gnnkit.core.errors import InputError
from gnnkit.core.folders import PathLike
from gnnkit.core.ids import short
from gnnkit.core.progress import log
from gnnkit.core.runs import RunFolder
from gnnkit.core.spec import DatasetRef, RunSpec
from gnnkit.data.dataset import Dataset
from gnnkit.data.links import link_keys
from gnnkit.data.records import Array, Part, Split
from gnnkit.data.shards import graph_digests
from gnnkit.data.store import DatasetNotFound, load_dataset


def own_dataset(trained_on: DatasetRef, run: RunFolder, data_dir: PathLike | None) -> Dataset:
    try:
        return load_dataset(f"{trained_on.name}@{trained_on.content_id}", data_dir=data_dir)
    except DatasetNotFound as error:
        raise InputError(
            f"it was trained on {trained_on.name}@{short(trained_on.content_id)}, which is not among the "
            "datasets; generate it again, or give --data-dir",
            path=run.path,
        ) from error


def spec_for(data: Dataset, spec: RunSpec) -> RunSpec:
    """Other data is split as it is stored: by the run's fold, if it has that many."""
    if data.content_id == spec.dataset.content_id:
        return spec
    return replace(spec, protocol="fixed", fold=spec.fold if spec.fold < data.folds else 0)


class Overlap:
    """Other data may be the run's own, split anew. That can be seen only while its own is still stored."""

    def __init__(self, data_dir: PathLike | None) -> None:
        self.data_dir = data_dir
        self._hashed: dict[str, Array] = {}

    def warn(self, run: RunFolder, spec: RunSpec, other: Dataset, its_split: Split, part: Part) -> None:
        try:
            own = own_dataset(spec.dataset, run, self.data_dir)
        except InputError:
            return
        split, scored = split_of(own, spec), its_split[part]
        ours, theirs = self._digests(own), self._digests(other)
        within = ""
        if split.level == its_split.level == "graph":
            seen = np.isin(theirs[scored], ours[split.train]).sum()
        elif its_split.level == "graph":
            ends = np.cumsum(own.node_counts if split.level == "node" else own.edge_counts)
            seen = np.isin(theirs[scored], ours[np.unique(np.searchsorted(ends, split.train, "right"))]).sum()
            within = f"{split.level}s of "
        elif split.level == its_split.level == "link" and own.manifest.nodes == other.manifest.nodes:
            seen = np.isin(link_keys(scored), link_keys(split.train)).sum()
        elif split.level == its_split.level and np.array_equal(ours, theirs):
            seen = np.isin(scored, split.train).sum()
        else:
            return
        if seen:
            counted = (
                f"{within}{seen} of the {len(scored)} {its_split.level}s in the {part} split of {other.name}"
            )
            log.warning("%s was trained on %s", run.path, counted)

    def _digests(self, dataset: Dataset) -> Array:
        if dataset.content_id not in self._hashed:
            digests = np.concatenate([graph_digests(shard, dataset.schema) for shard in dataset.shards()])
            self._hashed[dataset.content_id] = digests.view(f"S{digests.shape[1]}").ravel()
        return self._hashed[dataset.content_id]

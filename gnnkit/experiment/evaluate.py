"""`gnnkit.evaluate`: scores finished runs again from their checkpoints."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import msgspec
import numpy as np

from gnnkit.batching.parts import Parts, split_of
from gnnkit.core.errors import InputError, RunFailed
from gnnkit.core.folders import PathLike, as_paths
from gnnkit.core.ids import short
from gnnkit.core.names import choose
from gnnkit.core.progress import log
from gnnkit.core.runs import RunFolder, Which, find_runs
from gnnkit.core.spec import DatasetRef, RunSpec
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import PARTS, Array, Part
from gnnkit.data.schema import Field, Schema
from gnnkit.data.shards import graph_digests
from gnnkit.data.store import DatasetNotFound, load_dataset
from gnnkit.experiment.recording import Recorder, describe
from gnnkit.experiment.records import Scoring
from gnnkit.plugins.finding import find_plugin
from gnnkit.tasks.multitask import Multitask, compare_with_mean
from gnnkit.tasks.tours import has_tours, tour_details
from gnnkit.training.engines.eager import run_over
from gnnkit.training.model import Model, load_model
from gnnkit.training.runtime import choose_device, repeatable


@dataclass(frozen=True)
class Evaluation:
    path: Path
    dataset: str
    split: str
    metric: str
    value: float
    details: dict[str, float] = field(default_factory=dict)  # each task's score; for TSP, two more figures
    multitask: Multitask | None = None  # where the metric is log10-mse


def evaluate(
    runs: PathLike | Iterable[PathLike],
    *,
    split: str = "test",
    dataset: str | Dataset | None = None,
    checkpoint: str = "best",
    model: str | None = None,
    save_records: PathLike | None = None,
    gpu: int | None = None,
    cpu: bool = False,
    data_dir: PathLike | None = None,
) -> list[Evaluation]:
    """Score each finished run at or below the paths, on its own data or on `dataset`.

    `model` names the plug-in again, for runs that were trained with one. With `save_records`, each score
    is added to its run's result record in that folder.
    """
    part = cast(Part, choose(split, PARTS, "split"))
    which = cast(Which, choose(checkpoint, ("best", "last"), "checkpoint"))
    device = choose_device(gpu, cpu)
    if isinstance(dataset, str):
        dataset = load_dataset(dataset, data_dir=data_dir)
        log.info("Dataset: %s@%s", dataset.name, short(dataset.content_id))
    evaluations, opened, overlap = [], {}, _Overlap(data_dir)
    finished = _finished(runs_to_score(as_paths(runs)))
    if model is not None and not any(run.result().spec.model.source_id for run in finished):
        raise InputError("--model has no effect: none of these runs was trained with a plug-in")
    plugins = () if model is None else (find_plugin(model),)
    recorder = None if save_records is None else Recorder(save_records, data_dir)
    for run in finished:
        result = run.result()
        trained = load_model(run, device, which, plugins)
        if (trained_on := result.spec.dataset) not in opened:
            opened[trained_on] = dataset or _own_dataset(trained_on, run, data_dir)
        data = opened[trained_on]
        data.verify_once()
        parts = Parts(data, _spec_for(data, trained.header.spec), device)
        _check_same_schema(trained.header.schema, parts.schema, data, run)
        if data.content_id != trained_on.content_id:
            overlap.warn(run, result.spec, parts, part)
        with repeatable(device, result.environment.threads):
            evaluations.append(_evaluation(run, trained, parts, part))
        if recorder and not result.spec.is_selection:
            recorder.save(run, result, [_scoring(evaluations[-1], data, which)])
    return evaluations


def runs_to_score(paths: Iterable[PathLike]) -> list[RunFolder]:
    """The nested protocol's candidates are scored only where there is nothing else."""
    runs = find_runs(paths)
    infos = (run.result() if run.finished else run.info() for run in runs)
    return [run for run, info in zip(runs, infos, strict=True) if not info.spec.is_selection] or runs


def _spec_for(data: Dataset, spec: RunSpec) -> RunSpec:
    """Other data is split as it is stored: by the run's fold, if it has that many."""
    if data.content_id == spec.dataset.content_id:
        return spec
    return msgspec.structs.replace(spec, protocol="fixed", fold=spec.fold if spec.fold < data.folds else 0)


def _evaluation(run: RunFolder, trained: Model, parts: Parts, part: Part) -> Evaluation:
    task, data = trained.task, parts.dataset
    outputs, targets = run_over(trained.network, parts.for_scoring(part))
    scored = task.score(outputs, targets)
    if not math.isfinite(scored.value):
        raise RunFailed(f"{run.path}: its predictions for {data.name} are not finite")
    details, multitask = scored.details, None
    graphs = parts.members(part) if parts.split.level == "graph" else np.arange(len(data))
    if task.metric.logarithmic:
        nodes = data.node_counts[graphs]
        rows = {"node": nodes, "edge": data.edge_counts[graphs], "graph": np.ones_like(nodes)}
        sizes = {level: nodes.repeat(rows[level]) for level in outputs}
        multitask = compare_with_mean(task, trained.header.statistics, outputs, targets, sizes)
    elif has_tours(data.schema):
        on_tour = task.objectives["edge"].predictions(outputs["edge"])[0][:, 1]
        details = details | tour_details(map(data.graph, graphs.tolist()), on_tour)
    return Evaluation(run.path, data.name, part, task.metric.name, scored.value, details, multitask)


def _scoring(scored: Evaluation, data: Dataset, checkpoint: Which) -> Scoring:
    place, beside = (describe(data), scored.split, checkpoint), scored.multitask
    if beside is None:
        return Scoring(*place, scored.value, scored.details)
    return Scoring(
        *place,
        scored.value,
        mean_predictor=beside.overall.mean_predictor,
        by_task={name: (each.value, each.mean_predictor) for name, each in beside.by_task.items()},
        by_size={size: (each.value, each.mean_predictor) for size, each in beside.by_size.items()},
    )


class _Overlap:
    """Other data may be the run's own, split anew. That can be seen only while its own is still stored."""

    def __init__(self, data_dir: PathLike | None) -> None:
        self.data_dir = data_dir
        self._hashed: dict[str, Array] = {}

    def warn(self, run: RunFolder, spec: RunSpec, other: Parts, part: Part) -> None:
        try:
            own = _own_dataset(spec.dataset, run, self.data_dir)
        except InputError:
            return
        split, scored = split_of(own, spec), other.members(part)
        ours, theirs = self._digests(own), self._digests(other.dataset)
        if split.level == other.split.level == "graph":
            seen = np.isin(theirs[scored], ours[split.train]).sum()
        elif split.level == other.split.level and np.array_equal(ours, theirs):
            seen = np.isin(scored, split.train).sum()
        else:
            return
        if seen:
            counted = (
                f"{seen} of the {len(scored)} {split.level}s in the {part} split of {other.dataset.name}"
            )
            log.warning("%s was trained on %s", run.path, counted)

    def _digests(self, dataset: Dataset) -> Array:
        if dataset.content_id not in self._hashed:
            digests = np.concatenate([graph_digests(shard, dataset.schema) for shard in dataset.shards()])
            self._hashed[dataset.content_id] = digests.view(f"S{digests.shape[1]}").ravel()
        return self._hashed[dataset.content_id]


def _finished(runs: list[RunFolder]) -> list[RunFolder]:
    finished = [run for run in runs if run.finished]
    if not finished:
        raise InputError(f"nothing to score: the run is {runs[0].why_unfinished()}", path=runs[0].path)
    for run in runs:
        if not run.finished:
            log.warning("%s is left out, being %s", run.path, run.why_unfinished())
    return finished


def _own_dataset(trained_on: DatasetRef, run: RunFolder, data_dir: PathLike | None) -> Dataset:
    try:
        return load_dataset(f"{trained_on.name}@{trained_on.content_id}", data_dir=data_dir)
    except DatasetNotFound as error:
        raise InputError(
            f"it was trained on {trained_on.name}@{short(trained_on.content_id)}, which is not among the "
            "datasets; generate it again, or give --data-dir or --dataset",
            path=run.path,
        ) from error


def _check_same_schema(trained: Schema, other: Schema, dataset: Dataset, run: RunFolder) -> None:
    def layout(field: Field) -> tuple[object, ...]:
        return field.role, field.shape, field.vocabulary, field.columns

    ours, theirs = (
        {f"{f.level} field {f.name!r}": layout(f) for f in schema.fields if f.role != "extra"}
        for schema in (trained, other)
    )
    for name in sorted(ours.keys() | theirs.keys()):
        if ours.get(name) != theirs.get(name):
            both = name in ours and name in theirs
            problem = "has another shape, columns or vocabulary" if both else "is in only one of the two"
            raise InputError(
                f"{dataset.name} does not have this run's schema: {name} {problem}", path=run.path
            )

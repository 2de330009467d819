"""`gnnkit.evaluate`: scores finished runs again from their checkpoints."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from gnnkit.batching.parts import Parts
from gnnkit.core.errors import InputError, RunFailed
from gnnkit.core.folders import PathLike, as_paths
from gnnkit.core.ids import short
from gnnkit.core.names import choose
from gnnkit.core.progress import log
from gnnkit.core.runs import RunFolder, Which, find_runs
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import PARTS, Part
from gnnkit.data.store import load_dataset
from gnnkit.experiment.more_data import imported_for
from gnnkit.experiment.other_data import in_terms_of
from gnnkit.experiment.own_data import Overlap, own_dataset, spec_for
from gnnkit.experiment.recording import Recorder, describe
from gnnkit.experiment.records import Scoring
from gnnkit.experiment.runner import Run
from gnnkit.plugins.finding import Plugins
from gnnkit.plugins.kept import kept_plugins, why_stale
from gnnkit.plugins.naming import CodeMissing, NamedCode, Names
from gnnkit.tasks.links import Links
from gnnkit.tasks.multitask import Multitask, compare_with_mean
from gnnkit.tasks.tours import has_tours, tour_details
from gnnkit.training.engines.eager import run_over
from gnnkit.training.model import Model, load_model, schema_difference
from gnnkit.training.runtime import choose_device, repeatable

ALL = "all"


@dataclass(frozen=True)
class Evaluation:
    path: Path
    dataset: str
    split: str
    metric: str
    value: float
    details: dict[str, float] = field(
        default_factory=dict
    )  # each task's score; for TSP and links, more figures
    multitask: Multitask | None = None  # where the metric is log10-mse
    positive: str | None = None  # the class that the metric is of, where that matters


def evaluate(
    runs: PathLike | Iterable[PathLike],
    *,
    split: str | None = None,
    dataset: str | Dataset | None = None,
    source: PathLike | None = None,
    edges: PathLike | None = None,
    nodes: PathLike | None = None,
    graphs: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    checkpoint: str = "best",
    model: Names = None,
    save_records: PathLike | None = None,
    gpu: int | None = None,
    cpu: bool = False,
    data_dir: PathLike | None = None,
) -> list[Evaluation]:
    """Score each finished run at or below the paths, on its own data or on (`all` of) `dataset`.

    `source`, or `edges`, `nodes` and `graphs`, are files to score on, read as the runs' own were but for
    `settings`. `split` is by default all of those, and otherwise the test part.
    `model` names the plug-ins again, for runs that were trained with some; a stale run is left out, with a
    warning. With `save_records`, each score is added to its run's result record in that folder.
    """
    files = {"source": source, "edges": edges, "nodes": nodes, "graphs": graphs}
    if any(files.values()):
        if dataset is not None or save_records is not None:
            raise InputError("files are scored without being stored: leave out --dataset and --save-records")
        paths, split = as_paths(runs), choose(split or ALL, (*PARTS, ALL), "split")
        finished = finished_runs(runs_to_score(paths))
        with imported_for(finished, files, settings or {}, data_dir, whole=split == ALL) as more:
            return evaluate(
                paths,
                split=split,
                dataset=more,
                checkpoint=checkpoint,
                model=model,
                gpu=gpu,
                cpu=cpu,
                data_dir=data_dir,
            )
    if settings:
        raise InputError("--set has no effect: it says how to read the files of --from or --edges")
    split = choose(split or "test", (*PARTS, ALL), "split")
    part = "test" if split == ALL else cast(Part, split)
    if split == ALL and (dataset is None or save_records is not None):
        raise InputError("--split all scores the whole of other data: give --dataset, and no --save-records")
    which = cast(Which, choose(checkpoint, ("best", "last"), "checkpoint"))
    device = choose_device(gpu, cpu)
    if isinstance(dataset, str):
        dataset = load_dataset(dataset, data_dir=data_dir)
        log.info("Dataset: %s@%s", dataset.name, short(dataset.content_id))
    evaluations, opened, overlap = [], {}, Overlap(data_dir)
    paths = as_paths(runs)
    finished = finished_runs(runs_to_score(paths))
    for run in finished if part == "test" else ():
        if (search := run.result().spec.search) and search.is_drawn and not search.final:
            raise InputError("a trial is never scored on test data; give --split val", path=run.path)
    usable = _with_their_code(finished, named_code(paths, finished, model))
    recorder = None if save_records is None else Recorder(save_records, data_dir)
    for run, plugins in usable.items():
        result = run.result()
        trained = load_model(run, device, which, plugins)
        if (trained_on := result.spec.dataset) not in opened:
            opened[trained_on] = dataset or own_dataset(trained_on, run, data_dir)
        data = opened[trained_on]
        data.verify_once()
        if dataset is not None:
            data = in_terms_of(trained.header, data, run, whole=split == ALL)
        parts = Parts(data, spec_for(data, trained.header.spec), device, trained.header.statistics, plugins)
        if difference := schema_difference(trained.header.schema, parts.schema, "input"):
            raise InputError(f"on {data.name}, {difference}", path=run.path)
        if data.content_id != trained_on.content_id:
            overlap.warn(run, result.spec, data, parts.split, part)
        with repeatable(device, result.environment.threads):
            evaluations.append(replace(_evaluation(run, trained, parts, part), split=split))
        if recorder and not result.spec.is_selection:
            recorder.save(run, result, [_scoring(evaluations[-1], opened[trained_on], which)])
    return evaluations


def runs_to_score(paths: Iterable[PathLike]) -> list[RunFolder]:
    """The nested protocol's candidates are scored only where there is nothing else."""
    runs = find_runs(paths)
    return [run for run in runs if not run.record().spec.is_selection] or runs


def named_code(given: Iterable[PathLike], runs: Iterable[RunFolder], model: Names) -> NamedCode:
    """A run that `train` returned brings along the code that was named then."""
    if model and not any(map(kept_plugins, runs)):
        raise InputError("--model has no effect: none of these runs was trained with a plug-in")
    return NamedCode(model, [plugin for run in given if isinstance(run, Run) for plugin in run.plugins])


def _with_their_code(runs: list[RunFolder], code: NamedCode) -> dict[RunFolder, Plugins]:
    """Naming no code at all, where a run's is still in place, is a slip, and so is not passed over."""
    usable, left_out = {}, []
    for run in runs:
        try:
            usable[run] = code.plugins_of(run)
        except CodeMissing as error:
            if not code and not why_stale(run):
                raise
            left_out.append(error)
    if not usable:
        raise left_out[0]
    for each in left_out:
        log.warning("%s is left out: %s", each.path, each.cause)
    return usable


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
    elif isinstance(links := task.objectives.get("link"), Links):
        details = links.usual_scores(outputs["link"], targets["link"])
    elif has_tours(data.schema):
        on_tour = task.objectives["edge"].predictions(outputs["edge"])[0][:, 1]
        details = details | tour_details(map(data.graph, graphs.tolist()), on_tour)
    return Evaluation(
        run.path, data.name, part, task.metric.name, scored.value, details, multitask, task.positive
    )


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


def finished_runs(runs: list[RunFolder]) -> list[RunFolder]:
    finished = [run for run in runs if run.finished]
    if not finished:
        raise InputError(f"nothing to score: the run is {runs[0].why_unfinished()}", path=runs[0].path)
    for run in runs:
        if not run.finished:
            log.warning("%s is left out, being %s", run.path, run.why_unfinished())
    return finished

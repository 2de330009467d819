import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gnnkit.cli import options
from gnnkit.cli.views.output import format_score, metric_title, show, show_json, table
from gnnkit.core.errors import GnnkitError, InputError
from gnnkit.core.folders import runs_folder

if TYPE_CHECKING:
    from rich.table import Table

    from gnnkit.experiment.evaluate import Evaluation
    from gnnkit.tasks.multitask import Multitask


def command(
    runs: Annotated[list[Path] | None, typer.Argument(help="Runs, or folders of them.")] = None,
    split: Annotated[
        str | None, typer.Option("--split", help="train, val, test or all. Default: test, or all of files.")
    ] = None,
    dataset: Annotated[
        str | None, typer.Option("--dataset", help="Other data with the run's fields.")
    ] = None,
    source: Annotated[
        Path | None, typer.Option("--from", help="More files like those of the run's data.")
    ] = None,
    edges: options.Edges = None,
    nodes: options.Nodes = None,
    graphs: options.Graphs = None,
    assignments: options.Assignments = None,
    checkpoint: Annotated[str, typer.Option("--checkpoint", help="best or last.")] = "best",
    model: options.Plugin = None,
    least: Annotated[float | None, typer.Option("--min", help="Exit with 1 if a score is lower.")] = None,
    most: Annotated[float | None, typer.Option("--max", help="Exit with 1 if a score is higher.")] = None,
    save_records: options.SaveRecords = None,
    gpu: options.Gpu = None,
    cpu: options.Cpu = False,
    data_dir: options.DataDir = None,
    runs_dir: options.RunsDir = None,
    as_json: options.Json = False,
) -> None:
    """Score finished runs from their checkpoints.

    With --min or --max, a run that is left out, being unfinished or stale, fails too.
    """
    from gnnkit.core.settings import parse_assignments
    from gnnkit.experiment.evaluate import evaluate, runs_to_score

    low, high = -math.inf if least is None else least, math.inf if most is None else most
    if not low <= high:
        raise InputError(f"no score can lie between --min {low} and --max {high}")
    paths = runs or [runs_folder(runs_dir)]
    results = evaluate(
        paths,
        split=split,
        dataset=dataset,
        source=source,
        edges=edges,
        nodes=nodes,
        graphs=graphs,
        settings=parse_assignments(assignments or []),
        checkpoint=checkpoint,
        model=model,
        save_records=save_records,
        gpu=gpu,
        cpu=cpu,
        data_dir=data_dir,
    )
    failures = [
        f"{each.path}: {each.metric} {each.value:.6g} is "
        + (f"below --min {low:g}" if each.value < low else f"above --max {high:g}")
        for each in results
        if not low <= each.value <= high
    ]
    if least is not None or most is not None:
        scored = {each.path for each in results}
        failures += [
            f"{run.path}: {'not scored, for want of its code' if run.finished else run.why_unfinished()}"
            for run in runs_to_score(paths)
            if run.path not in scored
        ]
    if as_json:
        show_json({"results": results, "failures": failures})
    else:
        show(_scores(results))
        for each in results:
            if each.multitask:
                show(str(each.path), _beside_the_mean(each.multitask))
    if failures:
        raise GnnkitError("\n".join(failures))


def _scores(results: "list[Evaluation]") -> "Table":
    rows = table("run", "dataset", "split", "metric", "value", text_columns=4)
    for each in results:
        value = format_score(each.value, each.metric)
        rows.add_row(
            str(each.path), each.dataset, each.split, metric_title(each.metric, each.positive), value
        )
        for name, detail in () if each.multitask else each.details.items():
            rows.add_row("", "", "", f"  {name}", format_score(detail, each.metric), style="dim")
    return rows


def _beside_the_mean(scores: "Multitask") -> "Table":
    rows = table("log10 MSE", "model", "mean predictor", "log10 ratio")
    by_size = [(f"{size} nodes", each) for size, each in scores.by_size.items()]
    for name, each in [("all tasks", scores.overall), *scores.by_task.items(), *by_size]:
        rows.add_row(name, *(f"{value:.4f}" for value in (each.value, each.mean_predictor, each.log10_ratio)))
    return rows

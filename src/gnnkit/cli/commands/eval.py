import math
from pathlib import Path
from typing import Annotated

import typer

from gnnkit.cli import options
from gnnkit.cli.output import format_score, show, show_json, table
from gnnkit.core.errors import GnnkitError, InputError
from gnnkit.core.folders import runs_folder
from gnnkit.core.runs import find_runs


def command(
    runs: Annotated[list[Path] | None, typer.Argument(help="Runs, or folders of them.")] = None,
    split: Annotated[str, typer.Option("--split", help="train, val or test.")] = "test",
    dataset: Annotated[str | None, typer.Option("--dataset", help="Other data of the same schema.")] = None,
    checkpoint: Annotated[str, typer.Option("--checkpoint", help="best or last.")] = "best",
    model: options.Plugin = None,
    least: Annotated[float | None, typer.Option("--min", help="Exit with 1 if a score is lower.")] = None,
    most: Annotated[float | None, typer.Option("--max", help="Exit with 1 if a score is higher.")] = None,
    gpu: options.Gpu = None,
    cpu: options.Cpu = False,
    data_dir: options.DataDir = None,
    runs_dir: options.RunsDir = None,
    as_json: options.Json = False,
) -> None:
    """Score finished runs from their checkpoints. With --min or --max, an unfinished run fails too."""
    from gnnkit.experiment.evaluate import evaluate

    low, high = -math.inf if least is None else least, math.inf if most is None else most
    if not low <= high:
        raise InputError(f"no score can lie between --min {low} and --max {high}")
    paths = runs or [runs_folder(runs_dir)]
    results = evaluate(
        paths,
        split=split,
        dataset=dataset,
        checkpoint=checkpoint,
        model=model,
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
        failures += [f"{run.path}: {run.why_unfinished()}" for run in find_runs(paths) if not run.finished]
    if as_json:
        show_json({"results": results, "failures": failures})
    else:
        rows = table("run", "dataset", "split", "metric", "value", text_columns=4)
        for each in results:
            rows.add_row(
                str(each.path), each.dataset, each.split, each.metric, format_score(each.value, each.metric)
            )
            for name, value in each.details.items():
                rows.add_row("", "", "", f"  {name}", f"{value:.4f}", style="dim")
        show(rows)
    if failures:
        raise GnnkitError("\n".join(failures))

from pathlib import Path
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gnnkit.cli import options
from gnnkit.cli.views.output import format_score, metric_title, show, show_json, table
from gnnkit.core.allocator import import_torch_for_good, keep_freed_memory
from gnnkit.core.errors import InputError
from gnnkit.core.runs import RunFolder
from gnnkit.core.settings import format_settings, parse_assignments, parse_value
from gnnkit.core.text import printable

if TYPE_CHECKING:
    from gnnkit.experiment.runner import Run


def command(
    model: Annotated[
        str, typer.Option("--model", help="A name from `gnnkit list models`, or file.py:Class.")
    ],
    dataset: Annotated[str, typer.Option("--dataset", help="NAME or NAME@ID; a missing one is generated.")],
    gpu: options.Gpu = None,
    cpu: options.Cpu = False,
    seed: Annotated[int | None, typer.Option("--seed", help="The seed of a single run. Default: 41.")] = None,
    seeds: Annotated[str | None, typer.Option("--seeds", help="Several seeds, such as 41,95,12,35.")] = None,
    epochs: options.Epochs = None,
    params: options.Params = None,
    recipe: options.Recipe = None,
    protocol: options.Protocol = None,
    backend: options.Backend = None,
    config: options.Config = None,
    assignments: options.Assignments = None,
    grid: Annotated[
        list[str] | None,
        typer.Option("--grid", metavar="KEY=A,B", help="Candidates for --protocol nested. May be repeated."),
    ] = None,
    init_from: Annotated[
        Path | None, typer.Option("--init-from", metavar="RUN", help="Fine-tune this run's weights.")
    ] = None,
    tag: Annotated[str | None, typer.Option("--tag", help="A label that `gnnkit list runs` shows.")] = None,
    threads: Annotated[
        int | None, typer.Option("--threads", help="CPU threads. Default: by the size of a batch.")
    ] = None,
    jobs: Annotated[int, typer.Option("--jobs", help="Seeds or folds to train side by side.")] = 1,
    tensorboard: options.LiveCurves = None,
    data_dir: options.DataDir = None,
    runs_dir: options.RunsDir = None,
    catalog: options.Catalog = None,
    as_json: options.Json = False,
) -> None:
    """Train a model on a dataset.

    A stopped run resumes, a finished one is skipped, and a longer one goes on from a shorter.
    """
    from gnnkit.experiment.train import SomeRunsFailed, train

    keep_freed_memory()
    import_torch_for_good()
    try:
        runs = train(
            model,
            dataset,
            seed=seed,
            seeds=None if seeds is None else _parse_seeds(seeds),
            epochs=epochs,
            params=params,
            recipe=recipe,
            protocol=protocol,
            backend=backend,
            config=config,
            settings=parse_assignments(assignments or []),
            grid=_parse_grid(grid or []),
            init_from=init_from,
            tag=tag,
            gpu=gpu,
            cpu=cpu,
            threads=threads,
            jobs=jobs,
            tensorboard=tensorboard,
            data_dir=data_dir,
            runs_dir=runs_dir,
            catalog=catalog,
        )
    except SomeRunsFailed as error:
        _print(error.runs, error.failures, as_json)
        raise
    _print(runs, [], as_json)


def _parse_seeds(text: str) -> list[int]:
    try:
        return [int(each) for each in text.replace(",", " ").split()]
    except ValueError:
        raise InputError(f"--seeds takes whole numbers such as 41,95, not {text!r}") from None


def _parse_grid(axes: list[str]) -> dict[str, list[Any]]:
    """Each is `KEY=A,B`; or `KEY=[[1, 2], [3]]` where the values are lists themselves."""
    grid = {}
    for axis in axes:
        key, _, text = map(str.strip, axis.partition("="))
        if not key or not text or key in grid:
            raise InputError(f"--grid takes KEY=A,B, once for each key, not {axis!r}")
        values = parse_value(text)
        grid[key] = values if isinstance(values, list) else [parse_value(each) for each in text.split(",")]
    return grid


def _print(runs: "list[Run]", failures: list[str], as_json: bool) -> None:
    if as_json:
        show_json({"runs": [run.summary() for run in runs], "failures": failures})
    elif runs:
        metric, positive = runs[0].result.metric, runs[0].result.positive
        rows = table(
            "run",
            "params",
            "epochs",
            "best",
            f"val {metric_title(metric, positive)}",
            "test",
            "test, last epoch",
            "s/epoch",
        )
        for run in runs:
            result = run.result
            scores = (
                format_score(each, metric) for each in (result.val, result.test_at(), result.test_at("last"))
            )
            counts = (f"{each:,}" for each in (result.params, result.epochs, result.best_epoch))
            rows.add_row(str(run.path), *counts, *scores, f"{result.seconds_per_epoch:.3g}")
            for name, test in result.test_details.items():
                own = result.val_details.get(name), test, result.test_details_last_epoch.get(name)
                texts = ("" if each is None else format_score(each, metric) for each in own)
                rows.add_row(f"  {printable(name)}", "", "", "", *texts, style="dim")
        show(rows, *_choices(runs), *_overall(runs))


def _choices(runs: "list[Run]") -> list[str]:
    """What each fold of the nested protocol chose."""
    lines = [
        f"Seed {spec.search.seed}, fold {spec.fold} chose {format_settings(spec.candidate)}"
        for spec in (run.result.spec for run in runs)
        if spec.search and spec.candidate
    ]
    return list(dict.fromkeys(lines))


def _overall(runs: "list[Run]") -> list[str]:
    """The score by the protocol's own rule, which need not be the mean of the column above."""
    from gnnkit.experiment.protocols import group_runs

    (group,) = group_runs((RunFolder(run.path), run.result) for run in runs)
    if len(group.scores) < 2:
        return []
    metric, protocol, count = group.info.metric, group.info.spec.protocol, len(group.scores)
    mean, spread = (format_score(each(group.scores), metric) for each in (fmean, stdev))
    caveat = "; optimistic, as the held-out folds chose the epoch" if group.optimistic else ""
    missing = f" of {group.expected}" if count < group.expected else ""
    title = metric_title(metric, group.info.positive)
    return [f"Test {title}: {mean} +- {spread} (n = {count}{missing}, {protocol} protocol{caveat})"]

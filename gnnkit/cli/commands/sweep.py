from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from gnnkit.cli import cluster_options, options
from gnnkit.cli.views.output import format_score, show, show_json, table
from gnnkit.core.allocator import keep_freed_memory
from gnnkit.core.errors import RunFailed
from gnnkit.core.settings import format_settings

if TYPE_CHECKING:
    from gnnkit.experiment.sweep.sweep import Sweep


def command(
    study: Annotated[str, typer.Argument(help="A TOML file, or a name from `gnnkit list studies`.")],
    on: cluster_options.On = "local",
    jobs: Annotated[
        int | None,
        typer.Option(
            "--jobs", help="The most runs at a time. Default: one a GPU or core; on a cluster, all."
        ),
    ] = None,
    threads: Annotated[int, typer.Option("--threads", help="CPU threads for each run.")] = 1,
    cpu: options.Cpu = False,
    slurm: cluster_options.Slurm = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="One seed, two epochs, small data. The scores are not comparable.")
    ] = False,
    status: Annotated[
        bool, typer.Option("--status", help="Show how far each run is, and train none.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Like --status, and check that each model can be built.")
    ] = False,
    tensorboard: options.LiveCurves = None,
    data_dir: options.DataDir = None,
    runs_dir: options.RunsDir = None,
    catalog: options.Catalog = None,
    as_json: options.Json = False,
) -> None:
    """Train the runs that a study lacks, here or on a cluster."""
    from gnnkit.experiment.sweep.sweep import sweep

    keep_freed_memory()
    result = sweep(
        study,
        on=on,
        jobs=jobs,
        threads=threads,
        cpu=cpu,
        slurm=cluster_options.parse_slurm(slurm),
        quick=quick,
        status=status,
        dry_run=dry_run,
        tensorboard=tensorboard,
        data_dir=data_dir,
        runs_dir=runs_dir,
        catalog=catalog,
    )
    if as_json:
        show_json(result)
    else:
        _print_runs(result)
        _print_winners(result)
        if quick:
            show("These are quick runs, whose scores are not comparable with any others.")
    if result.failures and not (status or dry_run):
        raise RunFailed("\n".join(result.failures))


def _print_runs(result: "Sweep") -> None:
    runs = result.runs
    columns: dict[str, list[str]] = {
        "dataset": [run.dataset for run in runs],
        "model": [run.label or run.model for run in runs],
        "trial": [str(run.trial or "") for run in runs],
        "settings": [format_settings(run.grid) for run in runs],
        "seed": [str(run.seed) for run in runs],
        "fold": [str(run.fold) for run in runs] if any(run.fold for run in runs) else [],
        "state": [run.state for run in runs],
        "val": ["" if run.val is None else format_score(run.val, str(run.metric)) for run in runs],
        "note": [run.detail.partition("\n")[0] for run in runs],
    }
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    rows = table(*columns, text_columns=len(columns))
    for cells in zip(*columns.values(), strict=True):
        rows.add_row(*cells)
    show(rows, ", ".join(f"{count} {state}" for state, count in Counter(run.state for run in runs).items()))


def _print_winners(result: "Sweep") -> None:
    rows = table(
        "dataset",
        "model",
        "settings",
        "metric",
        "trials",
        "val",
        "test",
        title="Best on validation",
        text_columns=4,
    )
    for each in result.winners:
        failed = f" ({each.lost_by_failing} failed)" if each.lost_by_failing else ""
        scores = (format_score(value, each.metric) for value in (each.val, each.test))
        names = each.dataset, each.label or each.model, format_settings(each.settings), each.metric
        rows.add_row(*names, f"{each.trials}{failed}", *scores)
    if result.winners:
        show("", rows)

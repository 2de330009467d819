import sys
from pathlib import Path
from typing import Annotated

import typer

from gnnkit.cli import options
from gnnkit.cli.views.output import show
from gnnkit.core.errors import GnnkitError, InputError
from gnnkit.core.progress import log
from gnnkit.core.text import printable


def command(
    runs: Annotated[
        list[Path] | None,
        typer.Argument(help="Runs, result records, folders of them, or studies. Default: the runs folder."),
    ] = None,
    format: Annotated[
        str | None,
        typer.Option(
            "--format", help="table, json, csv, markdown, latex or html. Default: by --out's ending."
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option("--out", help="Save to this file instead of printing.")] = None,
    score: Annotated[
        str, typer.Option("--score", help="The epoch whose test score counts: best (on validation) or last.")
    ] = "best",
    ddof: Annotated[
        int, typer.Option("--ddof", help="1: the sample deviation. 0: the population's, as most papers give.")
    ] = 1,
    baseline: Annotated[
        str | None,
        typer.Option("--baseline", metavar="MODEL", help="The row to test against. Default: the best."),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            "--by",
            metavar="SETTING",
            help="A column for each value of a setting; or, in one table, for each dataset or target.",
        ),
    ] = None,
    winners: Annotated[
        bool, typer.Option("--winners", help="Only each model's best row on validation.")
    ] = False,
    only: Annotated[
        list[str] | None,
        typer.Option(
            "--only", metavar="PATTERN", help="Only rows with such a name; * is any text. May be repeated."
        ),
    ] = None,
    ablate: Annotated[
        str | None,
        typer.Option(
            "--ablate", metavar="LABEL", help="Give each row's difference from this one, seed by seed."
        ),
    ] = None,
    plot: Annotated[
        list[Path] | None,
        typer.Option("--plot", metavar="FILE", help="Also draw a figure: .pdf, .svg or .png."),
    ] = None,
    figure: Annotated[
        list[str] | None,
        typer.Option(
            "--figure", metavar="KIND", help="What --plot draws: size, time, curves, loss, trials or setting."
        ),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if there is a warning.")] = False,
    tensorboard: Annotated[
        Path | None, typer.Option("--tensorboard", metavar="DIR", help="Also write TensorBoard logs there.")
    ] = None,
    mlflow: Annotated[
        str | None,
        typer.Option(
            "--mlflow", metavar="STORE", help="Also export to MLflow: a .db file or a tracking URI."
        ),
    ] = None,
    with_baselines: Annotated[
        bool, typer.Option("--with-baselines", help="Add gnnkit's own results on the same data and protocol.")
    ] = False,
    with_published: Annotated[
        bool, typer.Option("--with-published", help="Add the papers' scores to the table of --by dataset.")
    ] = False,
    save_records: options.SaveRecords = None,
    data_dir: options.DataDir = None,
    runs_dir: options.RunsDir = None,
    catalog: options.Catalog = None,
    as_json: options.Json = False,
) -> None:
    """Compare finished runs in a table.

    It gives means, intervals and significance, and names what makes the comparison unfair.
    """
    from gnnkit.reporting.formats import choose_format, table
    from gnnkit.reporting.report import report

    format = choose_format(format, out, default="json" if as_json else "table")
    if as_json and format != "json" and not out:
        raise InputError(f"--json and --format {format} cannot both print; give --out for the {format}")
    made = report(
        runs or None,
        score=score,
        ddof=ddof,
        baseline=baseline,
        by=by or (),
        winners=winners,
        only=only or (),
        ablate=ablate,
        out=out,
        plot=plot or (),
        figure=figure or (),
        format=format,
        tensorboard=tensorboard,
        mlflow=mlflow,
        with_baselines=with_baselines,
        with_published=with_published,
        save_records=save_records,
        runs_dir=runs_dir,
        data_dir=data_dir,
        catalog=catalog,
    )
    if format == "table" and not out:
        show(table.renderable(made))
    else:
        if as_json or not out:
            sys.stdout.buffer.write(made.render("json" if as_json else format).encode())
            sys.stdout.flush()
        for warning in made.warnings:
            log.warning("%s", printable(warning))
    if out:
        log.info("Saved the report as %s in %s", format, out)
    if strict and made.warnings:
        raise GnnkitError(f"--strict allows no warning, and the report has {len(made.warnings)}")

"""`gnnkit.report`: compares finished runs. It reads JSON files, and imports neither torch nor users' code."""

from collections.abc import Iterable
from pathlib import Path
from typing import cast

from gnnkit.core.errors import InputError
from gnnkit.core.folders import PathLike, as_paths, runs_folder
from gnnkit.core.names import choose, normalise
from gnnkit.core.runs import Which
from gnnkit.experiment.protocols import group_runs
from gnnkit.reporting.document import Report
from gnnkit.reporting.figures import ENDINGS, KINDS
from gnnkit.reporting.formats import choose_format
from gnnkit.reporting.overview.published import published_scores
from gnnkit.reporting.overview.table import make_overview
from gnnkit.reporting.pivots import find_setting
from gnnkit.reporting.rows import distinct, make_row
from gnnkit.reporting.runs import load_runs
from gnnkit.reporting.selection import Selection
from gnnkit.reporting.shipped import offered_groups, shipped_rows
from gnnkit.reporting.studies import open_sources
from gnnkit.reporting.tables import make_tables
from gnnkit.reporting.tuning import choose_winners
from gnnkit.reporting.warnings import (
    about_choices,
    about_datasets,
    about_folds,
    about_runs,
    about_sources,
    about_table,
    about_targets,
)

_COLUMNS = ("dataset", "target")


def report(
    runs: PathLike | Iterable[PathLike] | None = None,
    *,
    score: str = "best",
    ddof: int = 1,
    baseline: str | None = None,
    by: str | Iterable[str] = (),
    winners: bool = False,
    only: str | Iterable[str] = (),
    ablate: str | None = None,
    out: PathLike | None = None,
    format: str | None = None,
    plot: PathLike | Iterable[PathLike] = (),
    figure: str | Iterable[str] = (),
    tensorboard: PathLike | None = None,
    mlflow: PathLike | None = None,
    with_baselines: bool = False,
    with_published: bool = False,
    save_records: PathLike | None = None,
    runs_dir: PathLike | None = None,
    data_dir: PathLike | None = None,
    catalog: PathLike | None = None,
) -> Report:
    """Compare the runs and result records at or below the paths, or a study's; by default, the runs folder's.

    `by` takes settings, and "dataset" or "target" for the one table of models by datasets.
    With `out` the report is also saved, in `format` or else as the file's ending suggests.
    `plot` names files for the figure, and `figure` the kinds of panel in it.
    `tensorboard` names a folder for the runs' histories as TensorBoard logs, and `save_records` one for
    their records, which describe the datasets in `data_dir`.
    `with_baselines` adds the shipped records that fit, and `with_published` the papers' scores.
    `mlflow` names a store that gets the finished runs.
    """
    which = cast(Which, choose(score, ("best", "last"), "score"))
    if ddof not in (0, 1):
        raise InputError(f"--ddof takes 1 (the sample deviation) or 0 (the population's), not {ddof}")
    format = choose_format(format, out)
    by, kinds = _listed(by), [choose(kind, KINDS, "figure") for kind in _listed(figure)]
    columns, plots = _checked_columns(by, which, with_published), _checked_plots(as_paths(plot), kinds)
    selection = _selection(winners, _listed(only), baseline, ablate)

    sources = open_sources(
        as_paths(runs_folder(runs_dir) if runs is None else runs), runs_dir, data_dir, catalog
    )
    found = load_runs(sources.paths, which)
    groups = group_runs(found.all, which)
    rows = [make_row(group, which, ddof) for group in groups if group.scores]
    choose_winners(rows, groups)
    baselines, unmatched = shipped_rows(rows, which, ddof) if with_baselines else ([], [])
    rows += baselines
    tables = make_tables(rows, selection)
    tables.sort(key=lambda table: sources.datasets.get(table.rows[0].dataset, len(sources.datasets)))

    printed = [row for table in tables for row in table.rows]
    warnings = [*sources.warnings, *about_runs(found, groups), *about_folds(groups), *about_datasets(printed)]
    warnings += [
        *unmatched,
        *about_sources(rows),
        *about_choices(rows),
        *distinct(about_targets(rows, which)),
    ]
    for table in tables:
        warnings += about_table(table, selection)
    overview = None
    if columns and tables:
        published = published_scores([*groups, *offered_groups(rows, which)] if with_published else [])
        shown = [each for each in published if any(row.model == each.model for row in printed)]
        overview = make_overview(
            tables, ddof, targets="target" in columns, published=shown if only else published
        )
        if with_published and not overview.published_lines:
            warnings.append("no published score is for these models on these very data")
    settings = [find_setting(name, rows) for name in by if rows and normalise(name) not in columns]
    made = Report(tables, warnings, which, ddof, distinct(settings), found, overview)

    if out is not None:
        made.save(Path(out), format)
    for path in plots:
        from gnnkit.reporting.figures.drawing import save_figure

        save_figure(made, path, kinds)
    if save_records is not None:
        from gnnkit.experiment.recording import Recorder

        Recorder(save_records, data_dir).save_all(found.finished)
    if tensorboard is not None:
        from gnnkit.reporting.tensorboard import write_logs

        write_logs(found, Path(tensorboard))
    if mlflow is not None:
        from gnnkit.reporting.mlflow import export_runs

        export_runs(found.finished, str(mlflow))
    return made


def _listed(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _selection(winners: bool, only: list[str], baseline: str | None, ablate: str | None) -> Selection:
    if None not in (baseline, ablate) and baseline != ablate:
        raise InputError("--baseline and --ablate each name the row to compare with; give one of them")
    return Selection(winners, tuple(only), baseline if ablate is None else ablate, paired=ablate is not None)


def _checked_plots(paths: list[PathLike], kinds: list[str]) -> list[Path]:
    if kinds and not paths:
        raise InputError("--figure chooses what --plot draws; add --plot FILE")
    for path in map(Path, paths):
        if path.suffix.lower() not in ENDINGS:
            raise InputError(f"--plot takes a file that ends in one of {', '.join(ENDINGS)}", path=path)
    return [*map(Path, paths)]


def _checked_columns(by: list[str], score: Which, with_published: bool) -> set[str]:
    columns = {*map(normalise, by)} & {*_COLUMNS}
    if "target" in columns and score == "last":
        raise InputError("--by target needs --score best: runs keep each target's score at that epoch only")
    if with_published and not columns:
        raise InputError("--with-published adds lines to the table of --by dataset; give that too")
    return columns

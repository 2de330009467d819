"""`gnnkit.report`: compares finished runs. It reads JSON files, and imports neither torch nor users' code."""

from collections.abc import Iterable
from pathlib import Path
from typing import cast

from gnnkit.core.errors import InputError
from gnnkit.core.folders import PathLike, as_paths, runs_folder
from gnnkit.core.names import choose
from gnnkit.core.runs import Which
from gnnkit.experiment.protocols import group_runs
from gnnkit.reporting.document import Report
from gnnkit.reporting.formats import choose_format
from gnnkit.reporting.pivots import find_setting
from gnnkit.reporting.rows import distinct, make_row
from gnnkit.reporting.runs import load_runs
from gnnkit.reporting.shipped import shipped_rows
from gnnkit.reporting.tables import make_tables
from gnnkit.reporting.warnings import about_datasets, about_folds, about_runs, about_table


def report(
    runs: PathLike | Iterable[PathLike] | None = None,
    *,
    score: str = "best",
    ddof: int = 1,
    baseline: str | None = None,
    by: str | Iterable[str] = (),
    out: PathLike | None = None,
    format: str | None = None,
    tensorboard: PathLike | None = None,
    with_baselines: bool = False,
    save_records: PathLike | None = None,
    runs_dir: PathLike | None = None,
    data_dir: PathLike | None = None,
) -> Report:
    """Compare the runs and result records at or below the paths, by default those of the runs folder.

    With `out` the report is also saved, in `format` or else as the file's ending suggests.
    `tensorboard` names a folder for the runs' histories as TensorBoard logs, and `save_records` one for
    their records, which describe the datasets in `data_dir`.
    `with_baselines` adds the shipped records that fit.
    """
    which = cast(Which, choose(score, ("best", "last"), "score"))
    if ddof not in (0, 1):
        raise InputError(f"--ddof takes 1 (the sample deviation) or 0 (the population's), not {ddof}")
    format = choose_format(format, out)
    if runs is None:
        runs = runs_folder(runs_dir)
    found = load_runs(as_paths(runs), which)
    groups = group_runs(found.all, which)
    rows = [make_row(group, which, ddof) for group in groups if group.scores]
    baselines, unmatched = shipped_rows(rows, which, ddof) if with_baselines else ([], [])
    rows += baselines
    tables = make_tables(rows, baseline)
    warnings = [*about_runs(found, groups), *about_folds(groups), *about_datasets(rows), *unmatched]
    for table in tables:
        warnings += about_table(table, baseline)
    settings = [find_setting(name, rows) for name in ([by] if isinstance(by, str) else by) if rows]
    made = Report(tables, warnings, which, ddof, distinct(settings), found)
    if out is not None:
        made.save(Path(out), format)
    if save_records is not None:
        from gnnkit.experiment.recording import Recorder

        Recorder(save_records, data_dir).save_all(found.finished)
    if tensorboard is not None:
        from gnnkit.reporting.tensorboard import write_logs

        write_logs(found, Path(tensorboard))
    return made

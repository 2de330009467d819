"""Baseline rows, from the result records that come with gnnkit."""

from dataclasses import replace

from gnnkit.core.progress import log
from gnnkit.core.runs import Which
from gnnkit.experiment import records
from gnnkit.experiment.protocols import Group, group_runs
from gnnkit.reporting.rows import Row, distinct, make_row
from gnnkit.reporting.warnings import about_folds


def offered_groups(own: list[Row], score: Which) -> list[Group]:
    """Of the records on the same data."""
    contents = {row.content_id for row in own}
    runs = [(file, file.result()) for file in records.find_records(records.shipped_folder())]
    return group_runs((run for run in runs if run[1].spec.dataset.content_id in contents), score)


def shipped_rows(own: list[Row], score: Which, ddof: int) -> tuple[list[Row], list[str]]:
    """The rows that fit a table of the user's and are not in it yet; and warnings about them."""
    groups = offered_groups(own, score)
    offered = [make_row(group, score, ddof) for group in groups if group.scores]
    _choose_baselines(offered)
    tables, trained = {row.table_key: row for row in own}, {row.variant.row_id for row in own}
    fitting = [row for row in offered if row.table_key in tables]
    if doubled := distinct(row.model for row in fitting if row.variant.row_id in trained):
        log.info("Your own runs stand in place of the shipped ones for %s", ", ".join(doubled))
    warnings = [
        f"{row.dataset}: no shipped baseline matches this version of the data, its split, "
        f"the protocol {row.protocol} and the metric {row.metric}"
        for key, row in tables.items()
        if key not in {each.table_key for each in fitting}
    ]
    added = [row for row in fitting if row.variant.row_id not in trained]
    shown = {row.variant.row_id for row in added}
    partial = about_folds([group for group in groups if group.info.spec.row_id in shown])
    warnings += [f"{warning} among the shipped records" for warning in partial]
    return [_marked(row, tables[row.table_key].dataset) for row in added], warnings


def _choose_baselines(rows: list[Row]) -> None:
    """A model's baseline is its row nearest to the default recipe. The others are ablations, not tuning."""
    nearest: dict[object, Row] = {}
    for row in sorted(rows, key=lambda row: (len(row.variant.brief_changes), len(row.changes))):
        row.winner = nearest.setdefault((row.table_key, row.model), row) is row


def _marked(row: Row, dataset: str) -> Row:
    places = {
        f"gnnkit {result.environment.versions.get('gnnkit', '')} on {result.environment.hardware}"
        for _, result in row.finished
    }
    note = f"shipped with gnnkit, and not trained or timed here ({'; '.join(sorted(places))})"
    variant = replace(row.variant, shipped=True, title=None)
    return replace(row, dataset=dataset, shipped=True, variant=variant, notes=[*row.notes, note])

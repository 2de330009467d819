"""Baseline rows, from the result records that come with gnnkit."""

from collections import defaultdict
from dataclasses import replace

from gnnkit.core.progress import log
from gnnkit.core.runs import Which
from gnnkit.experiment import records
from gnnkit.experiment.protocols import Group, group_runs
from gnnkit.reporting.labels import SIZES, omit
from gnnkit.reporting.rows import Row, distinct, make_row
from gnnkit.reporting.warnings import about_divergence, about_folds

# Ratios of parameter counts. The gap between them keeps an ablation from winning by a few parameters.
_SAME_BUDGET, _ANOTHER_BUDGET = 1.25, 2.0


def offered_groups(own: list[Row], score: Which) -> list[Group]:
    """Of the records on the same data."""
    contents = {row.content_id for row in own}
    runs = [(file, file.result()) for file in records.find_records(records.shipped_folder())]
    return group_runs((run for run in runs if run[1].spec.dataset.content_id in contents), score)


def shipped_rows(own: list[Row], score: Which, ddof: int) -> tuple[list[Row], list[str]]:
    """The rows that fit a table of the user's and are not in it yet; and warnings about them."""
    groups = offered_groups(own, score)
    offered = [make_row(group, score, ddof) for group in groups if group.scores]
    tables, trained = {row.table_key: row for row in own}, {row.variant.row_id for row in own}
    fitting = [row for row in offered if row.table_key in tables]
    _choose_baselines(fitting, own)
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
    printed = {row.variant.row_id for row in added if row.winner}
    warnings += about_divergence([group for group in groups if group.info.spec.row_id in printed])
    return [_marked(row, tables[row.table_key].dataset) for row in added], warnings


def _choose_baselines(offered: list[Row], own: list[Row]) -> None:
    """Each model gets one. Its other rows are ablations, not tuning."""
    by_model = defaultdict(list)
    for row in offered:
        by_model[row.table_key, row.model].append(row)
    for (table, _), rows in by_model.items():
        _most_alike(rows, [row for row in own if row.table_key == table]).winner = True


def _most_alike(rows: list[Row], own: list[Row]) -> Row:
    """The least changed row of the user's recipe, unless it is of another budget and a later one is not."""
    recipes = {row.variant.recipe for row in own}

    def unlikeness(row: Row) -> tuple[bool, int, int]:
        changes = omit(row.variant.brief_changes, SIZES)
        return row.variant.recipe not in recipes, len(changes), len(row.changes)

    def is_within(factor: float, row: Row) -> bool:
        return any(each.params / factor <= row.params <= each.params * factor for each in own)

    usual, *others = sorted(rows, key=unlikeness)
    if is_within(_ANOTHER_BUDGET, usual):
        return usual
    return next((row for row in others if is_within(_SAME_BUDGET, row)), usual)


def _marked(row: Row, dataset: str) -> Row:
    places = {
        f"gnnkit {result.environment.versions.get('gnnkit', '')} on {result.environment.hardware}"
        for _, result in row.finished
    }
    note = f"shipped with gnnkit, and not trained or timed here ({'; '.join(sorted(places))})"
    variant = replace(row.variant, shipped=True, title=None)
    return replace(row, dataset=dataset, shipped=True, variant=variant, notes=[*row.notes, note])

"""What makes a comparison unfair or incomplete."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from gnnkit.core.ids import short
from gnnkit.core.runs import Which
from gnnkit.core.settings import format_setting
from gnnkit.core.text import counted
from gnnkit.experiment.protocols import Group
from gnnkit.experiment.records import RecordFile
from gnnkit.reporting.labels import assignments, with_details
from gnnkit.reporting.naming import edited_code
from gnnkit.reporting.rows import Row, distinct
from gnnkit.reporting.runs import Runs
from gnnkit.reporting.selection import Selection
from gnnkit.reporting.tables import Table
from gnnkit.tasks.metrics import metric_of

_PARAMS_PERCENT = 30
_MOST_NAMED = 3


def about_runs(runs: Runs, groups: list[Group]) -> Iterator[str]:
    complete = {group.info.spec.row_id for group in groups if len(group.scores) == group.expected}
    for folder, info in runs.unfinished:
        lost_its_trial = info.spec.is_selection and info.spec.row_id in complete
        if not lost_its_trial:
            yield f"{folder.path} is left out: {folder.why_unfinished()}"
    for folder in runs.lacking_history:
        yield f"{folder.path} is left out: its protocol takes the score from history.json, which is missing"
    for kept, repeat in runs.repeats:
        yield f"{repeat.path} is left out: it repeats the run in {kept.path}, with other scores"
    yield from about_divergence(groups)


def about_divergence(groups: list[Group]) -> Iterator[str]:
    """A run is named by its folder, where its curves are. A record has none to show, and goes by its row."""
    for group in groups:
        for folder, result in group.runs:
            if not metric_of(result).has_diverged(result.val, result.val_last_epoch):
                continue
            spec = result.spec
            place = f"seed {spec.seed}" + f", fold {spec.fold}" * (spec.folds > 1)
            record = f"{spec.dataset.name}: the recorded run of {_name(group)} with {place}"
            yield (
                f"{record if isinstance(folder, RecordFile) else folder.path} diverged, and is counted: "
                f"its validation {result.metric} went "
                f"from {result.val:.4g} at epoch {result.best_epoch} to a final {result.val_last_epoch:.4g}"
            )


def _name(group: Group) -> str:
    return with_details(group.info.spec.model.name, assignments(group.changes))


def about_folds(groups: list[Group]) -> Iterator[str]:
    """A fold that never began has no folder to be named by, and nor has a search's winner."""
    for group in groups:
        spec = group.info.spec
        if spec.protocol == "fixed" and spec.search and not group.scores:
            name = spec.label or spec.model.name
            yield f"{spec.dataset.name}: a search of {name} has no row, since no run of a winner has finished"
        elif spec.protocol != "fixed" and len(group.scores) < group.expected:
            yield (
                f"{spec.dataset.name}, {spec.protocol}: {_name(group)} "
                f"has {len(group.scores)} of its {group.expected} scores"
            )


def about_datasets(rows: list[Row]) -> Iterator[str]:
    by_name, by_content = defaultdict(list), defaultdict(list)
    for row in rows:
        by_name[row.dataset].append(row)
        by_content[row.content_id].append(row)
    for name, each in by_name.items():
        if versions := _unequal(each, lambda row: short(row.content_id), lambda row: row.model):
            yield f"{name}: runs on different versions of the data are in separate tables: {versions}"
    for each in by_content.values():
        if protocols := _unequal(each, lambda row: row.protocol, lambda row: row.model):
            yield f"{each[0].dataset}: runs under different protocols are in separate tables: {protocols}"


def about_sources(rows: list[Row]) -> Iterator[str]:
    """Of all rows, shown or not: an edit changes what a setting's effect seems to be."""
    for name, versions in edited_code(rows).items():
        yield f"{name} was edited between rows, so they differ in more than settings: {', '.join(versions)}"


def about_choices(rows: list[Row]) -> Iterator[str]:
    own = [row for row in rows if not row.shipped]
    decided = {(row.table_key, row.variant.method) for row in own if row.winner}
    yield from distinct(
        f"{row.dataset}: {row.method_name} has no winner among its rows, "
        f"since {row.protocol} has no validation split"
        for row in own
        if (row.table_key, row.variant.method) not in decided
    )


def about_targets(rows: list[Row], score: Which) -> Iterator[str]:
    """A user's metric may fail where a model does, as a correlation of equal values, which flatters it."""
    splits = defaultdict(list)
    for row in rows:
        for _, run in row.finished if row.measure.is_users else ():
            test = run.test_details if score == "best" else run.test_details_last_epoch
            for part, scored in (("validation", run.val_details), ("test", test)):
                splits[row.table_key, run.spec.fold, part].append((row, scored))
    for (*_, part), runs in splits.items():
        every = distinct(target for _, scored in runs for target in scored)
        for row, scored in runs:
            if scored and (lacking := [target for target in every if target not in scored]):
                yield (
                    f"{row.dataset}: a {part} score of {row.name} leaves out {some(lacking)}, "
                    f"which others count, since {row.metric} gave NaN"
                )


def about_table(table: Table, selection: Selection) -> Iterator[str]:
    if table.rows[0].quick:
        yield f"{table.name}: these are quick runs, whose scores are not comparable with any others"
    # A kernel method has no parameters, and so no budget to be held to.
    if sized := sorted((row for row in table.rows if row.params), key=lambda row: row.params):
        least, most = sized[0], sized[-1]
        if 100 * most.params > (100 + _PARAMS_PERCENT) * least.params:
            yield (
                f"{table.name}: parameter counts are over {_PARAMS_PERCENT}% apart: "
                f"{least.params:,} for {least.name}; {most.params:,} for {most.name}"
            )
    if counts := _unequal(table.rows, lambda row: len(row.seeds)):
        yield f"{table.name}: seed counts differ: {counts}"
    if caps := _unequal(sized, lambda row: format_setting(row.variant.settings.get("train.epochs"))):
        yield f"{table.name}: epoch caps differ: {caps}"
    if trials := _unequal(table.rows, lambda row: counted(row.trials, "trial"), lambda row: row.method_name):
        yield f"{table.name}: tuning is unequal: {trials}"
    fine_tuned = [row.name for row in table.rows if row.variant.settings.get("train.init_from")]
    if 0 < len(fine_tuned) < len(table.rows):
        yield f"{table.name}: only some rows start from trained weights: {some(fine_tuned)}"
    if selection.reference is not None and not table.baseline:
        yield f"{table.name}: no row is the baseline {selection.reference}, so tests are against the best row"
    if table.paired and table.baseline:
        others = [row for row in table.rows if row is not table.baseline]
        if unpaired := [row.name for row in others if not row.difference]:
            yield f"{table.name}: no seed pairs {some(unpaired)} with {table.baseline.name}"


def _unequal(
    rows: list[Row], value: Callable[[Row], object], name: Callable[[Row], str] = lambda row: row.name
) -> str:
    """Who has which value, such as `4 for gcn, gin; 3 for pna`. Empty where all have the same."""
    holders: dict[object, dict[str, None]] = defaultdict(dict)
    for row in rows:
        holders[value(row)][name(row)] = None
    if len(holders) < 2:
        return ""
    return "; ".join(f"{each} for {some(list(names))}" for each, names in holders.items())


def some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")

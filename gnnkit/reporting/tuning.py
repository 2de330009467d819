"""How many settings each model was given, and which of them won. No test score is read here."""

import json
from collections import defaultdict
from collections.abc import Hashable

from gnnkit.experiment.protocols import Group
from gnnkit.reporting.labels import common, omit
from gnnkit.reporting.rows import Row, title_of


def choose_winners(rows: list[Row], groups: list[Group]) -> None:
    """Sets `winner`, `trials` and `tuned`. It takes all groups, since a setting that failed was tried too."""
    contests, row_of = defaultdict(list), {row.variant.row_id: row for row in rows}
    for group in groups:
        contests[_contest(group)].append(group)
    for contest in contests.values():
        scored = [(group, row_of[group.info.spec.row_id]) for group in contest if group.scores]
        # As in a sweep, a setting with a failed seed is out: the mean of its other seeds would flatter it.
        whole = [row for group, row in scored if len(group.scores) == group.expected]
        winner = _best_on_validation(whole or [row for _, row in scored])
        trials, tuned = sum(group.trials for group in contest), _tuned(contest)
        for _, row in scored:
            row.winner, row.trials, row.tuned = row is winner, trials, tuned


def _tuned(contest: list[Group]) -> set[str]:
    fixed = common([group.changes for group in contest])
    return {key for group in contest for key in (*omit(group.changes, fixed), *group.info.spec.candidate)}


def _contest(group: Group) -> Hashable:
    """A label makes a method of its own, such as a variant in an ablation."""
    info, spec = group.info, group.info.spec
    table = spec.dataset.content_id, spec.protocol, info.metric, info.higher_is_better
    return table, spec.model.name, title_of(group)


def _best_on_validation(rows: list[Row]) -> Row | None:
    """Under a protocol that has no validation split, nothing can choose among several."""
    if len(rows) == 1:
        return rows[0]
    return min((row for row in rows if row.val is not None), key=by_validation, default=None)


def by_validation(row: Row) -> tuple[float, str]:
    """Sorts the best first. Ties go by the settings, since even an id depends on the test targets."""
    return row.measure.badness(row.val_for_choice), json.dumps(row.variant.settings, sort_keys=True)

"""What `list runs`, `clean` and `diff` print."""

from collections.abc import Sequence
from datetime import datetime

from rich.table import Table
from rich.text import Text

from gnnkit.cli.views.output import facts, format_score, show, table
from gnnkit.core.settings import format_setting, format_settings
from gnnkit.core.text import printable
from gnnkit.experiment.compare import Comparison
from gnnkit.experiment.stored_runs import StoredRun

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def runs_table(runs: Sequence[StoredRun]) -> Table:
    """The path names the dataset, the model and the seed."""
    rows = table("run", "started", "state", "tag", "changes", "epochs", "val", text_columns=5)
    for run in runs:
        cells = [
            str(run.path),
            f"{datetime.fromisoformat(run.started).astimezone():%Y-%m-%d %H:%M}",
            f"{run.state}, stale: {run.why_stale}" if run.stale else run.state,
            run.tag or "",
            format_settings({key: value for key, value in run.changes.items() if key != "train.epochs"}),
            str(run.epochs),
            "" if run.val is None else f"{run.metric} {format_score(run.val, run.metric)}",
        ]
        rows.add_row(*map(printable, cells))
    return rows


def show_comparison(comparison: Comparison) -> None:
    show(facts({name: printable(str(path)) for name, path in zip("ab", comparison.runs, strict=True)}))
    rows = table("", "a", "b", text_columns=3)
    for differences in (comparison.settings, comparison.environment):
        for name, pair in differences.items():
            rows.add_row(printable(name), *(printable(format_setting(value)) for value in pair))
        rows.add_section()
    for name, pair in comparison.scores.items():
        rows.add_row(name, *map(_score, pair))
    show(rows)
    for line in comparison.source.split("\n") if comparison.source else ():
        show(Text(printable(line.expandtabs(4)), style=_DIFF_STYLES.get(line[:1], "")))


def _score(value: object) -> str:
    return f"{value:.5g}" if isinstance(value, float) else "" if value is None else printable(str(value))

"""The text of docs/results.md, and of the README's table."""

import re
from collections.abc import Iterator
from pathlib import Path

from gnnkit.core.errors import InputError
from gnnkit.experiment.sweep.study import shipped_studies
from gnnkit.reporting.formats.markdown import escape
from tools.results_page import costs, goals, tables, verdicts
from tools.results_page.goals import GOALS, Goal
from tools.results_page.lines import Line
from tools.results_page.plots import plots_of
from tools.results_page.tables import table

PLOTS = "results-plots"

_README_TABLE = re.compile(
    r"(<!-- ZINC table: `make results` writes it -->\n).*?(<!-- End of the table -->)", re.S
)
_INTRODUCTION = """\
<!-- `make results` writes this page from results/. Edit tools/results_page, not the page. -->
# Results

Our scores beside the papers', from the [result records](formats/record.md) in `results/`.
`gnnkit report results/` prints them all, and [`--with-baselines`](reports.md#shipped-baselines) adds them
to a report of your own.

A score is the mean on the test split, ± the population deviation as the papers give it, over `n` seeds or
folds. "Reduced" says where a run is smaller than the paper's. A bound is not judged on fewer seeds, epochs or
graphs than it calls for."""
_OTHER_FILES = (
    "† Published on the authors' own files. Ours are generated anew by the same recipe, so the graphs differ."
)
_EPOCH = {"last": "the last epoch", "best": "the epoch that was best on validation"}


def page(lines: list[Line]) -> str:
    summary = (
        {
            "Runs of": f"[{goal.title}](#{re.sub(r'[^a-z0-9 ]', '', goal.title.lower()).replace(' ', '-')})",
            "Must show": goal.bound or "The scores; there is no bound",
            "State": verdicts.status(goal, lines),
        }
        for goal in GOALS
    )
    blocks = [_INTRODUCTION, _hardware(lines), table(summary)]
    for goal in GOALS:
        blocks += _section(goal, lines)
    shown = {line for goal in GOALS for line in verdicts.answers(goal, lines)}
    if others := [line for line in lines if line not in shown]:
        blocks += ["## Other runs", table(map(tables.other_row, others))]
    return "\n\n".join(filter(None, [*blocks, *_not_run(lines)])) + "\n"


def _hardware(lines: list[Line]) -> str:
    results = [result for line in lines for result in line.results]
    if not results:
        return "No run has a record yet."
    versions = sorted({each.environment.versions.get("gnnkit", "") for each in results})
    machines = sorted({each.environment.hardware for each in results})
    return escape(
        f"The {len(results):,} runs were made with gnnkit {', '.join(versions)} on {'; '.join(machines)}."
    )


def _section(goal: Goal, lines: list[Line]) -> Iterator[str]:
    yield f"## {goal.title}"
    had = verdicts.answers(goal, lines)
    if not had:
        yield "Not run."
        return
    rule = f"The metric is `{had[0].row.metric}`, at {_EPOCH[goal.score]}."
    if goal is goals.TU:
        rule += " Under `best-averaged-epoch` the held-out folds themselves choose it, which is optimistic."
    sources = tables.sources(goal, lines)
    yield rule + (f" Published: {'; '.join(sources).removesuffix('.')}." if sources else "")
    scores = table(tables.goal_rows(goal, lines))
    yield scores
    yield _OTHER_FILES * ("†" in scores)
    yield goal.remark
    notes = dict.fromkeys(note for line in had for note in line.spec.dataset.notes)
    yield from (f"Note on the data: {escape(note)}" for note in notes)
    if not goal.margin:
        yield "\n".join(
            f"- **{each.word.capitalize()}.** {each.text}." for each in verdicts.checks(goal, lines)
        )
    for lead, further in tables.further_tables(goal, lines):
        yield further and f"{lead}\n\n{further}"
    yield from (f"![{plot.caption}]({PLOTS}/{plot.name}.svg)" for plot in plots_of(goal, lines))


def _cost(cost: costs.Cost) -> tables.Cells:
    hours = cost.seconds / 3600
    basis = "estimate" if not cost.measured else "records" if cost.measured == cost.runs else "both"
    return {
        "Not run": f"{cost.runs:,}",
        "Core-hours": "under 0.1" if hours < 0.1 else f"{float(f'{hours:.2g}'):,g}",
        "Basis": basis,
    }


def _not_run(lines: list[Line]) -> Iterator[str]:
    yield "## Not run"
    yield (
        "Costs are rough. Where a model has records on the dataset, they come from its wall time there, "
        "scaled by layers and graphs; otherwise from the estimates at the end of this page."
    )
    left = [(goal, *costs.goal_cost(goal, lines)) for goal in GOALS]
    yield table(
        {"Runs of": goal.title, "Missing": ", ".join(missing), **_cost(cost)}
        for goal, cost, missing in left
        if missing
    )
    yield "The [studies that ship](studies.md#studies-that-ship), in full. A shared run counts in each:"
    studies = [(name, *costs.study_cost(name, lines)) for name in shipped_studies()]
    yield table(
        {"Study": f"`{name}`", "Runs": f"{total:,}", **(_cost(cost) if cost.runs else {"Not run": "0"})}
        for name, total, cost in studies
    )
    yield "The estimates are guesses from each dataset's size, for a model of 100k parameters on one core:"
    yield table(
        {"Data": name, "Seconds an epoch": f"{each.seconds:g}", "Epochs": f"{each.epochs:,}"}
        for name, each in costs.ESTIMATES.items()
    )


def readme(path: Path, lines: list[Line]) -> str:
    """The README with its ZINC table renewed."""
    kept = ("Model", "Params", "n", "Ours", "Published", "Reduced")
    rows = [{key: row[key] for key in kept if key in row} for row in tables.goal_rows(goals.ZINC, lines)]
    text, found = _README_TABLE.subn(lambda m: f"{m[1]}\n{table(rows)}\n\n{m[2]}", path.read_text("utf-8"))
    if found != 1:
        raise InputError("it must hold the two comments that mark the ZINC table, once", path=path)
    return text

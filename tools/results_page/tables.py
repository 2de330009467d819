"""The page's tables of scores, as Markdown."""

from collections.abc import Iterable, Iterator
from statistics import fmean

from gnnkit.core.spec import BEST_AVERAGED_EPOCH, Published
from gnnkit.reporting.formats.markdown import escape
from gnnkit.reporting.rows import Row
from tools.results_page import goals, verdicts
from tools.results_page.goals import Goal, Want
from tools.results_page.lines import GENERATED, Line

Cells = dict[str, str]

_TEXT = {"Data", "Model", "Protocol", "Bound", "Reduced", "Change", "Runs of", "Must show", "State", "Study"}
_TEXT |= {"Missing", "Basis", "Epoch", "Metric"}


def table(rows: Iterable[Cells]) -> str:
    """A column with nothing in it is left out."""
    rows = list(rows)
    fullest_first = sorted(rows, key=len, reverse=True)
    headings = list(
        dict.fromkeys(key for row in fullest_first for key in row if any(r.get(key) for r in rows))
    )
    rule = [":--" if heading in _TEXT else "--:" for heading in headings]
    lines = [headings, rule, *([row.get(heading, "") for heading in headings] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def _score(row: Row) -> str:
    decimals = 2 if row.metric.endswith("accuracy") else 3
    return f"{row.mean:.{decimals}f}" + ("" if row.std is None else f" ± {row.std:.{decimals}f}")


def _published(paper: Published | None, other_files: bool = False) -> str:
    if paper is None:
        return ""
    return paper.text(3 if 0 < paper.mean < 1 else 0) + " †" * other_files


def _cells(goal: Goal, want: Want, line: Line | None) -> Cells:
    cells = {
        "Data": want.dataset * (len({each.dataset for each in goal.wants}) > 1),
        "Protocol": want.protocol * (want.protocol != "fixed"),
    }
    if line is None:
        paper = goals.published(want.dataset, want.models[0], want.recipe or "default", want.protocol)
        shown = "" if want.settings else _published(paper, want.dataset in GENERATED)
        return cells | {"Model": escape(want.label), "Ours": "not run", "Published": shown}
    row = line.rows[goal.score]
    check = verdicts.against_published(goal, want, line) if goal.margin else None
    return cells | {
        "Model": escape(line.label),
        "Params": f"{row.params:,}",
        "n": str(row.n),
        "Epochs": f"{row.epochs:.0f}",
        "Ours": _score(row),
        "Published": _published(verdicts.published_for(want, line), line.data.entry in GENERATED),
        "Bound": f"{check.word}: {check.text}" if check else "",
        "Reduced": "; ".join(line.marks(goal.paper_seeds)),
    }


def goal_rows(goal: Goal, lines: list[Line]) -> list[Cells]:
    return [_cells(goal, want, line) for want in goal.wants for line in want.answers(lines) or [None]]


def sources(goal: Goal, lines: list[Line]) -> list[str]:
    papers = []
    for want in goal.wants:
        found = [verdicts.published_for(want, line) for line in want.answers(lines)]
        if not found and not want.settings:
            found = [goals.published(want.dataset, want.models[0], want.recipe or "default", want.protocol)]
        papers += [(paper.source, want.models[0]) for paper in found if paper]
    by_source = {source: dict.fromkeys(m for s, m in papers if s == source) for source, _ in papers}
    if len(by_source) == 1:
        return list(by_source)
    return [f"{source} ({', '.join(models)})" for source, models in by_source.items()]


def further_tables(goal: Goal, lines: list[Line]) -> Iterator[tuple[str, str]]:
    """Each with the sentence that leads to it."""
    had = verdicts.answers(goal, lines)
    if goal is goals.MULTITASK:
        yield "The log10 MSE of each task, and of all beside the mean predictor's:", table(map(_tasks, had))
    elif goal is goals.ABLATIONS:
        yield (
            "The change in the mean MAE, from the model named. A positive one is worse:",
            table(_effects(lines)),
        )
    elif goal is goals.TU:
        lead = (
            "The points that the optimistic rule adds, over the last epoch of the same runs and over "
            "`k-fold`. The second also holds the effect of more training graphs and of another timetable:"
        )
        # Folds differ by more than the rules do, so a mean over some of them is no comparison.
        whole = [line for line in had if not line.lacks_folds]
        optimistic = [line for line in whole if line.row.protocol == BEST_AVERAGED_EPOCH]
        yield lead, table(_optimism(line, whole) for line in optimistic)


def _tasks(line: Line) -> Cells:
    cells = {"Model": escape(line.label)}
    for task in line.results[0].test_details:
        cells[escape(task)] = f"{fmean(result.test_details[task] for result in line.results):.2f}"
    for entry, heading in ((None, "All"), (verdicts.LARGER, "Larger graphs")):
        pair = verdicts.beside_the_mean(line, entry)
        cells[heading] = f"{pair[0]:.2f} against {pair[1]:.2f}" if pair else ""
    return cells


def _effects(lines: list[Line]) -> Iterator[Cells]:
    for change, pairs in verdicts.effects(lines).items():
        for before, after in pairs:
            difference = after.rows["last"].mean - before.rows["last"].mean
            yield {"Change": change, "Model": escape(before.label), "MAE": f"{difference:+.3f}"}


def _optimism(line: Line, had: list[Line]) -> Cells:
    def key(each: Line) -> object:
        return each.data.content_id, each.row.model, each.spec.recipe

    validated = [each for each in had if key(each) == key(line) and each.row.protocol == "k-fold"]
    return {
        "Data": line.data.entry,
        "Model": escape(line.label),
        "Over the last epoch": f"{line.row.mean - line.rows['last'].mean:+.2f}",
        "Over k-fold": ", ".join(f"{line.row.mean - each.row.mean:+.2f}" for each in validated),
    }


def other_row(line: Line) -> Cells:
    paper = line.spec.published
    rule = paper.rule if paper else "best"
    row = line.rows[rule]
    return {
        "Data": escape(line.data.name),
        "Protocol": row.protocol * (row.protocol != "fixed"),
        "Model": escape(line.label),
        "Params": f"{row.params:,}",
        "n": str(row.n),
        "Metric": row.metric,
        "Epoch": "optimistic" if row.optimistic else rule,
        "Ours": _score(row),
        "Published": _published(paper),
        "Reduced": "; ".join(line.marks(4 if row.protocol == "fixed" else 1)),
    }

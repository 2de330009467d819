"""Whether each bound is met. A check whose runs are missing or too small is not judged."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from statistics import fmean

from gnnkit.core.spec import LOWER_IS_BETTER, Published
from gnnkit.reporting.labels import SIZES
from tools.results_page import goals
from tools.results_page.goals import Goal, Want
from tools.results_page.lines import EPOCHS, Line

NEAREST = "nearest-neighbour f1"
LARGER = "multitask-large"


@dataclass(frozen=True)
class Check:
    text: str
    passed: bool | None

    @property
    def word(self) -> str:
        return {True: "met", False: "not met", None: "not judged"}[self.passed]


def answers(goal: Goal, lines: list[Line]) -> list[Line]:
    return list(dict.fromkeys(line for want in goal.wants for line in want.answers(lines)))


def sufficient(want: Want, lines: list[Line]) -> list[Line]:
    return [line for line in want.answers(lines) if not want.shortfall(line)]


def published_for(want: Want, line: Line) -> Published | None:
    """None where the line changes more of its recipe than the epochs."""
    if not line.departs_only_in({EPOCHS}):
        return None
    return goals.published(want.dataset, line.row.model, line.spec.recipe, line.row.protocol)


def against_published(goal: Goal, want: Want, line: Line) -> Check:
    paper, row = published_for(want, line), line.rows[goal.score]
    assert paper is not None and goal.margin is not None
    allowed = max(goal.margin[0], goal.margin[1] * (paper.std or 0))
    lower = row.metric in LOWER_IS_BETTER
    limit = round(paper.mean + allowed if lower else paper.mean - allowed, 9)
    text = f"{'at most' if lower else 'at least'} {limit:g}"
    if reason := want.shortfall(line):
        return Check(f"{text}; {reason}", None)
    return Check(text, row.mean <= limit if lower else row.mean >= limit)


def checks(goal: Goal, lines: list[Line]) -> list[Check]:
    special = {goals.TSP.title: _tsp, goals.MULTITASK.title: _multitask, goals.ABLATIONS.title: _residuals}
    if goal.title in special:
        return list(special[goal.title](lines))
    found = []
    for want in goal.wants if goal.margin else ():
        judged = [against_published(goal, want, line) for line in sufficient(want, lines)]
        found += judged or [Check(want.label, None)]
    return found


def status(goal: Goal, lines: list[Line]) -> str:
    had = [sufficient(want, lines) for want in goal.wants]
    if not answers(goal, lines):
        return "not run"
    if not goal.bound:
        return "complete" if all(had) else f"incomplete: {sum(map(bool, had))} of {len(had)} configurations"
    passed = [check.passed for check in checks(goal, lines)]
    if False in passed:
        return f"**not met**: {passed.count(False)} of {len(passed)} checks failed"
    if None in passed:
        return f"not judged: {passed.count(True)} of {len(passed)} checks met, and the others lack runs"
    reduced = ", on reduced runs" * any(line.reduced for each in had for line in each)
    return f"**met**{reduced}" + ("" if all(had) else f"; {sum(map(bool, had))} of {len(had)} configurations")


def nearest_neighbour_f1(line: Line) -> float | None:
    scorings = line.scorings()
    return scorings[0].details.get(NEAREST) if scorings else None


def _tsp(lines: list[Line]) -> Iterator[Check]:
    had = [line for want in goals.TSP.wants for line in sufficient(want, lines)]
    rules = {line.data.content_id: f1 for line in had if (f1 := nearest_neighbour_f1(line)) is not None}
    paper = goals.NEAREST_NEIGHBOUR_F1
    for f1 in rules.values():
        text = f"The rule's F1 is {f1:.4f}, and should be 0.69 to 0.71 ({paper.mean} in {paper.source})"
        yield Check(text, 0.69 <= f1 <= 0.71)
    if not rules:
        yield Check("The rule's F1, which `gnnkit eval --save-records` adds to a run's record", None)
    gated = [line for line in had if line.row.model == "gatedgcn-e" and line.data.content_id in rules]
    for line in gated:
        ours, rule = line.rows["last"].mean, rules[line.data.content_id]
        yield Check(f"gatedgcn-e, at {ours:.4f}, should be above the rule's {rule:.4f}", ours > rule)
    if not gated:
        yield Check("gatedgcn-e should be above the rule", None)


def beside_the_mean(line: Line, entry: str | None) -> tuple[float, float] | None:
    """The log10 MSE of the model and of the mean predictor."""
    scorings = line.scorings(entry)
    if not scorings:
        return None
    return fmean(each.value for each in scorings), fmean(each.mean_predictor for each in scorings)


def _multitask(lines: list[Line]) -> Iterator[Check]:
    had = [line for want in goals.MULTITASK.wants for line in sufficient(want, lines)]
    for entry, where in ((None, "the test graphs"), (LARGER, "the larger graphs")):
        scores = {line: pair for line in had if (pair := beside_the_mean(line, entry))}
        complete = len({line.row.model for line in scores}) == len(goals.MULTITASK.wants)
        losers = [line.label for line, (ours, mean) in scores.items() if ours >= mean]
        text = f"On {where}, every model should beat the mean predictor"
        if losers:
            yield Check(f"{text} (not so: {', '.join(losers)})", False)
        else:
            yield Check(text, complete or None)
        versions = {(line.data.content_id, line.scorings(entry)[0].data.content_id) for line in scores}
        text = f"On {where}, PNA should be first"
        if complete and len(versions) == 1:
            order = sorted(scores, key=lambda line: scores[line][0])
            yield Check(f"{text} ({', '.join(line.label for line in order)})", order[0].row.model == "pna")
        else:
            yield Check(text, None)


def pairs(lines: list[Line], before: dict, after: dict, loose: frozenset[str] = frozenset()) -> list[tuple]:
    """Lines that are alike but for going from the settings `before` to `after`, and for those in `loose`."""

    def rest(line: Line) -> object:
        ignored = {*before, *after, *loose, "train.backend", *([] if line.capped else [EPOCHS])}
        settings = {key: value for key, value in line.settings.items() if key not in ignored}
        return line.row.model, line.data.content_id, line.spec.recipe, settings

    return [
        (a, b) for a, b in product(lines, repeat=2) if a.has(before) and b.has(after) and rest(a) == rest(b)
    ]


def effects(lines: list[Line]) -> dict[str, list[tuple[Line, Line]]]:
    had, norms_off = answers(goals.ABLATIONS, lines), {"model.batch_norm": False, "model.size_norm": False}
    return {
        "residuals off": pairs(had, {"model.residual": True}, {"model.residual": False}),
        "16 layers": pairs(had, {"model.layers": 4}, {"model.layers": 16}, SIZES),
        "norms off": pairs(had, {"model.batch_norm": True}, norms_off, SIZES),
    }


def _residuals(lines: list[Line]) -> Iterator[Check]:
    deep = [pair for pair in effects(lines)["residuals off"] if pair[0].has({"model.layers": 16})]
    for models in dict.fromkeys(want.models for want in goals.ABLATIONS.wants):
        own = [pair for pair in deep if pair[0].row.model in models]
        for pair in own:
            on, off = (line.rows["last"].mean for line in pair)
            yield Check(
                f"{pair[0].label} has an MAE of {on:.3f} with residuals and {off:.3f} without", on < off
            )
        if not own:
            yield Check(f"{models[0]} at 16 layers, with and without residuals", None)

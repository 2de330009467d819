"""A row: the scores of one model, with its settings, on one version of a dataset."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, mean, median, median_high
from typing import Any

from gnnkit.core.runs import RunResult, Which
from gnnkit.core.spec import Published
from gnnkit.experiment.report.labels import Variant
from gnnkit.experiment.report.runs import Runs
from gnnkit.experiment.report.statistics import deviation, margin


@dataclass(kw_only=True)
class Row:
    """`label`, `p`, `p_holm`, `reference` and `bold` depend on the other rows, so the table sets them."""

    dataset: str
    content_id: str
    protocol: str
    model: str
    label: str = ""
    params: int
    metric: str
    n: int
    mean: float
    std: float | None
    interval: tuple[float, float] | None
    p: float | None = None
    p_holm: float | None = None
    reference: str | None = None
    bold: bool = False
    optimistic: bool
    val: float
    epochs: float
    seconds_per_epoch: float
    published: Published | None
    changes: dict[str, Any]
    notes: list[str]
    seeds: list[int]
    scores: list[float]
    runs: list[Path]
    variant: Variant = field(repr=False)
    results: list[RunResult] = field(repr=False)


def make_rows(runs: Runs, score: Which, ddof: int) -> list[Row]:
    groups = defaultdict(list)
    for result in sorted(runs.results, key=lambda each: (each.spec.seed, each.spec.fold)):
        groups[result.config_id].append(result)
    return [
        _row(
            results,
            [each.test if score == "best" else each.test_last_epoch for each in results],
            runs,
            score,
            ddof,
        )
        for results in groups.values()
    ]


def _row(results: list[RunResult], scores: list[float], runs: Runs, score: Which, ddof: int) -> Row:
    first = results[0]
    spec, centre, half = first.spec, mean(scores), margin(scores)
    return Row(
        dataset=spec.dataset.name,
        content_id=spec.dataset.content_id,
        protocol=spec.protocol,
        model=spec.model.name,
        params=median_high(each.params for each in results),
        metric=first.metric,
        n=len(scores),
        mean=centre,
        std=deviation(scores, ddof),
        interval=None if half is None else (centre - half, centre + half),
        optimistic=False,
        val=fmean(each.val if score == "best" else each.val_last_epoch for each in results),
        epochs=fmean(each.epochs for each in results),
        seconds_per_epoch=median(each.seconds_per_epoch for each in results),
        published=spec.published,
        changes=spec.changes,
        notes=distinct(note for each in results for note in (*each.spec.dataset.notes, *each.notes)),
        seeds=sorted({each.spec.seed for each in results}),
        scores=scores,
        runs=[runs.folder(each).path for each in results],
        variant=Variant(spec.model.name, spec.model.source_id, first.config_id, spec.changes, first.settings),
        results=results,
    )


def distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))

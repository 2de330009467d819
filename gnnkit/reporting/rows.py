"""A row: the scores of one model, with its settings, on one version of a dataset."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median
from typing import Any

from gnnkit.core.runs import Which
from gnnkit.core.spec import BEST_AVERAGED_EPOCH, Published
from gnnkit.data.quick import is_quick
from gnnkit.experiment.protocols import Finished, Group
from gnnkit.recipes.caveats import caveats
from gnnkit.reporting.labels import Variant, common
from gnnkit.reporting.statistics import deviation, margin, mean

_OPTIMISTIC = (
    "optimistic: the held-out scores themselves chose the epoch, so this overstates the score on new data"
)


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
    quick: bool  # of `sweep --quick`, and so comparable with nothing
    shipped: bool = False  # a baseline from gnnkit's own records
    val: float | None
    epochs: float
    seconds_per_epoch: float
    published: Published | None
    changes: dict[str, Any]
    notes: list[str]
    seeds: list[int]
    scores: list[float]
    runs: list[Path]
    variant: Variant = field(repr=False)
    finished: list[Finished] = field(repr=False)

    @property
    def table_key(self) -> tuple[str, str, str]:
        """Equal for rows that may be compared. A content id covers the split."""
        return self.content_id, self.protocol, self.metric


def make_row(group: Group, score: Which, ddof: int) -> Row:
    spec, scores, results = group.info.spec, group.scores, [result for _, result in group.runs]
    centre, half = mean(scores), margin(scores)
    val = fmean(each.val if score == "best" else each.val_last_epoch for each in results)
    notes = [note for each in results for note in (*each.spec.dataset.notes, *each.notes, *each.caveats)]
    if group.info.positive not in (None, "1"):
        notes.append(f"{group.info.metric} is that of the class {group.info.positive}")
    notes += caveats(spec.settings)
    settings = common([each.settings for each in results]) | (group.changes if spec.search else {})
    return Row(
        dataset=spec.dataset.name,
        content_id=spec.dataset.content_id,
        protocol=spec.protocol,
        model=spec.model.name,
        params=group.params,
        metric=group.info.metric,
        n=len(scores),
        mean=centre,
        std=deviation(scores, ddof),
        interval=None if half is None else (centre - half, centre + half),
        optimistic=group.optimistic,
        quick=is_quick(spec.dataset.notes),
        val=None if spec.protocol == BEST_AVERAGED_EPOCH else val,  # there it is the test fold
        epochs=fmean(each.epochs for each in results),
        seconds_per_epoch=median(each.seconds_per_epoch for each in results),
        published=spec.published,
        changes=group.changes,
        notes=distinct([*notes, _OPTIMISTIC] if group.optimistic else notes),
        seeds=sorted({(each.spec.search or each.spec).seed for each in results}),
        scores=scores,
        runs=[folder.path for folder, _ in group.runs],
        variant=Variant(spec.model.name, spec.model.source_id, spec.row_id, group.changes, settings),
        finished=group.runs,
    )


def distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))

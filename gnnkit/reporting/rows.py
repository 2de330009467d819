"""A row: the scores of one model, with its settings, on one version of a dataset."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median
from typing import Any

from gnnkit.core.ids import short
from gnnkit.core.runs import RunResult, Which
from gnnkit.core.spec import BEST_AVERAGED_EPOCH, Published
from gnnkit.data.quick import is_quick
from gnnkit.experiment.protocols import Finished, Group
from gnnkit.experiment.records import RecordFile
from gnnkit.recipes.caveats import caveats
from gnnkit.reporting.labels import Variant, common, with_details
from gnnkit.reporting.statistics import Difference, deviation, margin, mean
from gnnkit.tasks.metrics import Metric, metric_of

_OPTIMISTIC = (
    "optimistic: the held-out scores themselves chose the epoch, so this overstates the score on new data"
)


@dataclass(kw_only=True)
class Row:
    """The fields with a default depend on the other rows, and are set once those are known."""

    dataset: str
    content_id: str
    protocol: str
    model: str
    label: str = ""
    name: str = ""  # as it is printed
    params: int
    metric: str
    n: int
    mean: float
    std: float | None
    interval: tuple[float, float] | None
    p: float | None = None
    p_holm: float | None = None
    reference: str | None = None
    difference: Difference | None = None  # from the reference, seed by seed
    bold: bool = False
    winner: bool = False  # the best of its model's rows on validation
    trials: int = 1  # how many settings were tried for its model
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
    val_for_choice: float = field(repr=False)  # as a sweep takes it, whichever epoch is reported
    timings: list[str] = field(repr=False)  # those of `notes` that are about time alone
    tuned: set[str] = field(
        default_factory=set, repr=False
    )  # the settings in which its model's trials differ
    aliases: list[str] = field(default_factory=list, repr=False)  # what other reports call it
    trial_scores: list[float | None] = field(default_factory=list, repr=False)  # None: the trial failed

    @property
    def method_name(self) -> str:
        """Shared by the rows of which one wins."""
        return with_details(self.variant.title or self.model, ["shipped"] * self.shipped)

    @property
    def measure(self) -> Metric:
        return metric_of(self.finished[0][1])

    @property
    def versions(self) -> dict[str, str]:
        """Of its model, and of each user's function that it names. An edit keeps the name."""
        spec = self.finished[0][1].spec
        sources = {self.model: spec.model.source_id} | spec.settings.sources
        return {
            name: f"source {short(source)}" if source else f"revision {spec.model.revision}"
            for name, source in sources.items()
        }

    @property
    def results_by_place(self) -> dict[Hashable, list[RunResult]]:
        """The runs behind each of `scores`, under their seed and fold."""
        places: dict[Hashable, list[RunResult]] = {}
        for _, result in self.finished:
            spec = result.spec
            places.setdefault(((spec.search or spec).seed, spec.fold), []).append(result)
        return places

    @property
    def by_place(self) -> dict[Hashable, float]:
        return dict(zip(self.results_by_place, self.scores, strict=True))

    @property
    def table_key(self) -> tuple[str, str, str]:
        """Equal for rows that may be compared. A content id covers the split."""
        direction = self.finished[0][1].higher_is_better  # an edit can turn a user's metric round
        return self.content_id, self.protocol, self.metric + ("" if direction is None else f" {direction}")


def make_row(group: Group, score: Which, ddof: int) -> Row:
    spec, scores, results = group.info.spec, group.scores, [result for _, result in group.runs]
    centre, half = mean(scores), margin(scores)
    val = fmean(each.val if score == "best" else each.val_last_epoch for each in results)
    notes = [note for each in results for note in (*each.spec.dataset.notes, *each.notes, *each.caveats)]
    if group.info.positive not in (None, "1"):
        notes.append(f"{group.info.metric} is that of the class {group.info.positive}")
    notes += caveats(spec.settings)
    if start := spec.settings.train.init_from:
        notes.append(f"fine-tuned from the weights {start}, whose own training is not counted")
    timings = [
        f"{function} took {seconds:,.2f} s, once for the dataset, which s/epoch leaves out"
        for function, seconds in group.info.preprocessing.items()
    ]
    notes += timings
    is_nested = spec.protocol == "nested"
    settings = common([each.settings for each in results]) | (group.changes if is_nested else {})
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
        variant=Variant(
            spec.model.name,
            spec.row_id,
            group.changes,
            settings,
            title=title_of(group),
            recipe=None if spec.recipe == "default" else spec.recipe,
            departures=None if spec.recipe == "default" else departures(group),
        ),
        finished=group.runs,
        val_for_choice=fmean(each.val_for_choice for each in results),
        timings=timings,
        trial_scores=_trial_scores(results),
    )


def title_of(group: Group) -> str | None:
    """A seed that `train` has added to a study's row has no label."""
    infos = [*(result for _, result in group.runs), group.info]
    return next((info.spec.label for info in infos if info.spec.label), None)


def _trial_scores(results: list[RunResult]) -> list[float | None]:
    """Empty under the nested protocol, where each fold has a search of its own."""
    spec = results[0].spec
    return list(spec.search.vals) if spec.search and spec.protocol != "nested" else []


def departures(group: Group) -> dict[str, Any] | None:
    """The changes from the runs' own recipe, where they are known."""
    folder, result = group.runs[0]
    if isinstance(folder, RecordFile) and (replaced := folder.read().replaced) is not None:
        own = result.spec.settings.flat() | {"model.network": result.spec.model.network}
        return {key: own.get(key) for key in replaced}
    if result.spec.departures is None or result.spec.protocol == "nested":
        return None
    return result.spec.departures | result.spec.candidate


def distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))

"""What `predict` is asked of a run on links, and the rows that answer it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gnnkit.core.errors import InputError
from gnnkit.core.folders import PathLike
from gnnkit.core.settings import build
from gnnkit.data.records import Part
from gnnkit.datasets.user.tables.finding import open_pairs
from gnnkit.datasets.user.tables.headers import KEYS, Naming
from gnnkit.experiment.more_data import table_settings
from gnnkit.experiment.other_data import in_terms_of
from gnnkit.experiment.own_data import Overlap, own_dataset
from gnnkit.files.archives import Archive
from gnnkit.prediction.ensemble import Ensemble, Row
from gnnkit.prediction.inputs import stored_dataset
from gnnkit.prediction.link_scores import LinkScorer

_USUAL_TOP = 10
_WAYS = "--from PAIRS.csv, --candidates-for NODE, --top K, or --from DATASET with --split"


@dataclass(frozen=True)
class Answer:
    """A row has the cells that were `given`, then those that were `added`, then a note."""

    given: Sequence[str]
    added: Sequence[str]
    rows: Iterator[Row]
    changes: Callable[[], Sequence[str]] = list


@dataclass(frozen=True)
class LinkQuery:
    source: PathLike | None
    part: Part | None
    with_targets: bool
    candidates_for: Sequence[str | int]
    top: int | None
    settings: Mapping[str, Any]

    def answer(self, ensemble: Ensemble, data_dir: PathLike | None, files: ExitStack) -> Answer:
        run, spec = ensemble.runs[0], ensemble.spec
        named = None if self.source is None else stored_dataset(self.source, data_dir)
        file = Path(self.source).expanduser() if self.source is not None and named is None else None
        self._check(has_file=file is not None)
        dataset = named or own_dataset(spec.dataset, run, data_dir)
        ensemble.check_graphs_from(dataset)
        dataset.verify_once()
        scorer = LinkScorer(ensemble, in_terms_of(ensemble.models[0].header, dataset, run, whole=False))
        if file:
            as_imported = {k: v for k, v in table_settings(run, data_dir).items() if k in KEYS["edge"]}
            naming = build(Naming, {**as_imported, **self.settings})
            table = open_pairs(files.enter_context(Archive([file], naming)), naming, scorer.numbers)
            return Answer(table.headings[: table.width], scorer.headings, scorer.given(table), table.changes)
        if self.part:
            if dataset.content_id != spec.dataset.content_id:
                Overlap(data_dir).warn(run, spec, dataset, scorer.split, self.part)
            rows = scorer.stored(self.part, with_targets=self.with_targets)
            return Answer([*KEYS["edge"], *["target"] * self.with_targets], scorer.headings, rows)
        rows = scorer.best(scorer.numbers_of(self.candidates_for), self.top or _USUAL_TOP)
        return Answer([*KEYS["edge"], "rank"], scorer.headings[:-1], rows)

    def _check(self, *, has_file: bool) -> None:
        ranks = bool(self.candidates_for) or self.top is not None
        if has_file + ranks + (self.part is not None) != 1:
            raise InputError(f"for a run on links, give one of {_WAYS}")
        if self.top is not None and self.top < 1:
            raise InputError(f"--top must be at least 1, not {self.top}")
        if self.with_targets and not self.part:
            raise InputError("--with-targets needs --split, for a run on links")
        for key in () if has_file else self.settings:
            raise InputError(f"setting {key} has no effect without a file of pairs")

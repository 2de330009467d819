"""Writes the result records of runs. It needs no torch."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gnnkit.core.errors import InputError
from gnnkit.core.folders import PathLike, data_folder
from gnnkit.core.ids import short
from gnnkit.core.progress import log
from gnnkit.core.runs import RunFolder, RunResult
from gnnkit.core.spec import BEST_AVERAGED_EPOCH, DatasetRef, RunSpec
from gnnkit.core.text import counted
from gnnkit.data.dataset import Dataset
from gnnkit.data.store import DatasetNotFound, load_dataset
from gnnkit.experiment.plan import plan_runs
from gnnkit.experiment.records import Data, RecordFile, ResultRecord, Scoring, held_out_curve, mark_folder


def describe(dataset: Dataset) -> Data:
    return Data(dataset.name, dataset.content_id, dataset.entry, dataset.standard, len(dataset.split().train))


class Recorder:
    """Saving a run again keeps what its record already holds, unless the run itself is another."""

    def __init__(self, folder: PathLike, data_dir: PathLike | None) -> None:
        self.folder, self.data_dir = Path(folder).expanduser(), data_dir
        self._datasets: dict[DatasetRef, Dataset | None] = {}
        self._replaced: dict[str, dict[str, Any] | None] = {}
        mark_folder(self.folder)

    def save_all(self, runs: Iterable[tuple[RunFolder, RunResult]]) -> None:
        """The nested protocol's trials get no record, as their test scores are never reported."""
        reported = [(run, result) for run, result in runs if not result.spec.is_selection]
        for run, result in reported:
            self.save(run, result, [])
        log.info("Saved %s in %s", counted(len(reported), "record"), self.folder)

    def save(self, run: RunFolder, result: RunResult, scorings: list[Scoring]) -> None:
        spec, file = result.spec, RecordFile.of(result.spec, self.folder)
        record = ResultRecord(result=replace(result, checkpoints={}, started=None))
        held = file.read() if file.path.exists() else None
        if held and (held.result.run_id, held.result.weights_id) != (result.run_id, result.weights_id):
            log.warning("%s is replaced: it was of a run with other weights", file.path)
            held = None
        known = [each for each in (held, run.read() if isinstance(run, RecordFile) else None) if each]
        for each in known:
            if each.data:
                record = replace(record, data=each.data, replaced=each.replaced)
        if dataset := self._dataset(spec.dataset, needed=record.data is None):
            record = replace(record, data=describe(dataset), replaced=self._recipe_values(spec, dataset))
        if spec.protocol == BEST_AVERAGED_EPOCH:
            record = replace(record, curve=held_out_curve(run) or (held.curve if held else []))
        every = [*(scoring for each in known for scoring in each.scorings), *scorings]
        latest = {(each.data.content_id, each.split, each.checkpoint): each for each in every}
        record = replace(record, scorings=[latest[key] for key in sorted(latest)])
        if record != held:
            file.write(record)

    def _dataset(self, trained_on: DatasetRef, *, needed: bool) -> Dataset | None:
        if trained_on not in self._datasets:
            try:
                found = load_dataset(f"{trained_on.name}@{trained_on.content_id}", data_dir=self.data_dir)
            except DatasetNotFound:
                if not needed:
                    return None
                found = None
                log.warning(
                    "%s@%s is not in %s, so its records cannot say its size; give --data-dir",
                    trained_on.name,
                    short(trained_on.content_id),
                    data_folder(self.data_dir),
                )
            self._datasets[trained_on] = found
        return self._datasets[trained_on]

    def _recipe_values(self, spec: RunSpec, dataset: Dataset) -> dict[str, Any] | None:
        """None for a plug-in, a search, or a model or recipe that this gnnkit lacks."""
        if spec.model.source_id or spec.search:
            return None
        key = f"{spec.config_id} {spec.recipe}"
        if key not in self._replaced:
            try:
                usual = plan_runs(spec.model.name, dataset, recipe=spec.recipe, protocol=spec.protocol)[0]
            except InputError:
                self._replaced[key] = None
            else:
                ours, theirs = (
                    each.settings.identity.flat() | {"model.network": each.model.network}
                    for each in (spec, usual)
                )
                differing = sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name))
                self._replaced[key] = {name: theirs.get(name) for name in differing}
        return self._replaced[key]

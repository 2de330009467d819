"""A step's results for a whole dataset: computed once, in pieces, and kept in side files."""

import math
import tempfile
import time
import weakref
from pathlib import Path
from shutil import rmtree

import numpy as np
from threadpoolctl import threadpool_limits

from gnnkit.core.calls import Call
from gnnkit.core.ids import id_of, short
from gnnkit.core.progress import log, track
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import Array
from gnnkit.executors.workers import available_cores, run_in_workers
from gnnkit.features.side_folder import SideFolder, Unwritable, warn_of_unwritable
from gnnkit.preprocessing.step import Step, joined

_VERSION = 1
_PIECES = 64  # so that the workers share the work evenly, however few the shards
_FEWEST_IN_PIECE = 8
_SECONDS_WORTH_WORKERS = 10.0  # each of which may have to import torch


class StoredStep:
    """Its id covers the data, the function's source and arguments, and the fields that it is shown."""

    def __init__(self, dataset: Dataset, step: Step) -> None:
        self.dataset, self.step, function = dataset, step, step.function
        call = Call.parse(function.request).spelled(function.name)
        kind = type(step).__name__.lower()
        self.id = id_of([_VERSION, kind, dataset.content_id, function.plugin.source_id, call, step.inputs])
        name = f"{function.name}-{short(self.id)}"
        self.folder = SideFolder(dataset.path / "features" / name, [self.id])
        size = max(math.ceil(len(dataset) / _PIECES), _FEWEST_IN_PIECE)
        self._pieces = [
            [shard[first : first + size] for first in range(0, len(shard), size)]
            for shard in dataset.shard_ranges
        ]
        self.seconds = 0.0  # that the function took, summed over the workers
        try:
            self._complete()
        except Unwritable:
            warn_of_unwritable(function.request, dataset.path)
            self.folder = SideFolder(Path(tempfile.mkdtemp(prefix="gnnkit-")), [self.id])
            weakref.finalize(self, rmtree, self.folder.path, ignore_errors=True)
            self._complete()

    def of_shard(self, number: int) -> dict[str, Array]:
        return joined([self.folder.read(piece) or self._compute(piece) for piece in self._pieces[number]])

    def _complete(self) -> None:
        if self._missing():
            with self.folder.turn():
                if missing := self._missing():
                    self._compute_all(missing)
            self._missing()

    def _missing(self) -> list[range]:
        """It also notes what the pieces that are there took, and look like."""
        missing, self.seconds = [], 0.0
        for piece in (piece for pieces in self._pieces for piece in pieces):
            if made := self.folder.read(piece):
                self.step.resume_from(made)
                self.seconds += float(made["seconds"][0])
            else:
                missing.append(piece)
        return missing

    def _compute_all(self, pieces: list[range]) -> None:
        """Here, until the pace shows that workers will pay. The values are the same either way."""
        request, count = self.step.function.request, sum(map(len, pieces))
        log.info("Computing %s for %s graphs", request, f"{count:,}")
        seconds: list[float] = []
        with track(request, count) as tracker:
            while pieces and not _workers_pay(seconds, len(pieces)):
                seconds.append(float(self._compute(pieces[0])["seconds"][0]))
                tracker.advance(len(pieces.pop(0)))
            endings = run_in_workers(self._in_worker, pieces, available_cores()) if pieces else ()
            for piece, failure in endings:
                if failure:
                    graphs = f"graphs {piece.start} to {piece.stop - 1} of {self.dataset.name}"
                    raise self.step.function.refusal(f"failed on {graphs}: {failure}")
                tracker.advance(len(piece))

    def _in_worker(self, piece: range) -> None:
        self._compute(piece)

    def _compute(self, piece: range) -> dict[str, Array]:
        dataset = self.dataset
        graphs = [(f"graph {number} of {dataset.name}", dataset.graph(number)) for number in piece]
        # A worker has one thread, and the count changes a sum's last bits.
        with threadpool_limits(1 if len(dataset) > 1 else None):
            started = time.perf_counter()
            made = self.step.compute(graphs)
            made["seconds"] = np.array([time.perf_counter() - started])
        self.folder.write(piece, made)
        return made


def _workers_pay(seconds: list[float], left: int) -> bool:
    """The first piece may have paid for imports, so it counts alone only if it was very slow."""
    if not seconds or left < 2 or available_cores() < 2:
        return False
    pace = seconds[0] / _PIECES if len(seconds) == 1 else sum(seconds[1:]) / len(seconds[1:])
    return pace * left > _SECONDS_WORTH_WORKERS

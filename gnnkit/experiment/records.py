"""Result records: what a report needs of a finished run, in one small file. See docs/formats/record.md."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from gnnkit.core.files import read_json, write_bytes, write_json
from gnnkit.core.folders import shipped
from gnnkit.core.runs import Epoch, RunFolder, RunResult
from gnnkit.core.spec import RunSpec

FORMAT_VERSION = 1
ENDING = ".record.json"
MARKER = "records.json"  # makes a folder one of records even while it holds none


class Data(msgspec.Struct, frozen=True):
    """What a content id does not tell."""

    name: str
    content_id: str
    entry: str
    standard: bool
    train_size: int  # of the first fold: graphs, or the nodes or edges that the split is of


class Scoring(msgspec.Struct, frozen=True, omit_defaults=True):
    """One result of `gnnkit eval`. Each pair is the model's log10 MSE and the mean predictor's."""

    data: Data
    split: str
    checkpoint: str
    value: float
    details: dict[str, float] = {}
    mean_predictor: float | None = None
    by_task: dict[str, tuple[float, float]] = {}
    by_size: dict[int, tuple[float, float]] = {}


class ResultRecord(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    result: RunResult
    data: Data | None = None  # None where the dataset was not at hand
    replaced: dict[str, Any] | None = None  # the recipe's own value of each setting that the run changed
    curve: list[float] = []  # the held-out score by epoch, where the protocol chooses among epochs
    scorings: list[Scoring] = []


@dataclass(frozen=True)
class RecordFile(RunFolder):
    """Stands in for a run's folder in a report."""

    @classmethod
    def of(cls, spec: RunSpec, folder: Path) -> "RecordFile":
        run = RunFolder.of(spec, folder).path
        return cls(run.with_name(run.name + ENDING))

    @property
    def finished(self) -> bool:
        return True

    def read(self) -> ResultRecord:
        return read_json(self.path, ResultRecord, format_version=FORMAT_VERSION)

    def write(self, record: ResultRecord) -> None:
        """A line for each key, which is small and still gives a readable diff."""
        items = msgspec.structs.asdict(record).items()
        lines = [b'"%s": %s' % (key.encode(), msgspec.json.encode(value)) for key, value in items]
        write_bytes(self.path, b"{\n" + b",\n".join(lines) + b"\n}\n")

    def result(self) -> RunResult:
        return self.read().result

    def history(self) -> list[Epoch]:
        return []


def held_out_curve(run: RunFolder) -> list[float]:
    return run.read().curve if isinstance(run, RecordFile) else [epoch.val for epoch in run.history()]


def mark_folder(folder: Path) -> None:
    if not (folder / MARKER).exists():
        write_json(folder / MARKER, {"format_version": FORMAT_VERSION})


def find_records(path: Path) -> Iterator[RecordFile]:
    """The record at a path, or those below it in name order. Linked folders are searched, each once."""
    if path.name.endswith(ENDING) and path.is_file():
        yield RecordFile(path)
    seen = set()
    for folder, inner, names in os.walk(path, followlinks=True):
        status = Path(folder).stat()
        if (status.st_dev, status.st_ino) in seen:
            inner.clear()
            continue
        seen.add((status.st_dev, status.st_ino))
        inner.sort()
        yield from (RecordFile(Path(folder, name)) for name in sorted(names) if name.endswith(ENDING))


def shipped_folder() -> Path:
    return shipped("results")

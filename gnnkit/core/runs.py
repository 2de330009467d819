"""What a run leaves in its folder. Reading it needs no torch."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal

import filelock
import msgspec

from gnnkit.core.errors import Diverged, GnnkitError, InputError, OutOfMemory
from gnnkit.core.files import LOCK_NAME, describe_os_error, read_json, read_text, write_bytes
from gnnkit.core.folders import PathLike
from gnnkit.core.ids import file_checksum
from gnnkit.core.progress import log
from gnnkit.core.spec import RunSpec

FORMAT_VERSION = 1

Which = Literal["best", "last"]


@Mapping.register
class Keyed(msgspec.Struct, frozen=True):
    """It can also be read as the dictionary that its file holds."""

    def __getitem__(self, key: str) -> Any:
        if key not in self.__struct_fields__:
            raise KeyError(key)
        return msgspec.json.decode(msgspec.json.encode(getattr(self, key)))

    def __iter__(self) -> Iterator[str]:
        return iter(self.__struct_fields__)

    def __len__(self) -> int:
        return len(self.__struct_fields__)

    get, keys, items, values = Mapping.get, Mapping.keys, Mapping.items, Mapping.values


class Environment(msgspec.Struct, frozen=True):
    """Equal bits are promised where all of this is equal."""

    device: str
    hardware: str
    threads: int
    platform: str
    versions: dict[str, str]


# Of a user's layer or model: generated kernels, or only its linear maps moved from edges to nodes.
Fusion = Literal["kernels", "maps"]


class EngineChoice(msgspec.Struct, frozen=True):
    """How a run's steps are taken. On a GPU, `reason` says why they are not captured."""

    name: Literal["eager", "captured"] = "eager"
    reason: str | None = None
    fell_back: bool = False  # a faster engine should have worked
    kernels_refused: bool = False  # so the reference operations ran in their place
    fusion: Fusion | None = None
    why_unfused: str | None = None  # where fusion was tried

    @property
    def title(self) -> str:
        if self.kernels_refused:
            return f"{self.name} on the reference operations"
        return {"kernels": f"{self.name} and fused", "maps": f"{self.name} with moved linear maps"}.get(
            self.fusion or "", self.name
        )


class Epoch(Keyed, frozen=True, omit_defaults=True):
    epoch: int  # from 1
    lr: float
    train_loss: float
    val_loss: float
    val: float
    seconds: float
    auxiliary: dict[str, float] = {}  # each auxiliary loss's part of `train_loss`
    val_details: dict[str, float] = {}  # each target's own score, where they are balanced
    val_balanced: float | None = (
        None  # with each target in units of its deviation. It chooses, in place of `val`
    )

    @property
    def val_for_choice(self) -> float:
        return self.val if self.val_balanced is None else self.val_balanced

    def curves(self, metric: str) -> dict[str, float]:
        """Its point on each curve, by the name that TensorBoard and MLflow show."""
        return {
            "loss/train": self.train_loss,
            "loss/val": self.val_loss,
            **{f"auxiliary/{name}": value for name, value in self.auxiliary.items()},
            f"{metric}/val": self.val,
            "lr": self.lr,
            "seconds": self.seconds,
        }


class RunInfo(Keyed, frozen=True, kw_only=True):
    """`run.json`, written before the first step. `settings` spells out the spec's, width included."""

    format_version: int = FORMAT_VERSION
    run_id: str
    config_id: str
    spec: RunSpec
    settings: dict[str, object]
    environment: Environment
    params: int
    metric: str
    positive: str | None = None  # the class that the metric is of, where that matters
    engine: EngineChoice = EngineChoice()
    started: str | None = None  # ISO 8601, in UTC
    continued_from: str | None = None  # the id of the shorter run that gave its first epochs
    higher_is_better: bool | None = None  # of a user's metric, whose code a report never imports
    preprocessing: dict[str, float] = {}  # the seconds that each encoding or rewiring of a user's took, once

    @property
    def start_time(self) -> float:
        """In seconds since 1970. Older runs did not note it."""
        return datetime.fromisoformat(self.started).timestamp() if self.started else 0.0

    def timed(self, history: Sequence[Epoch]) -> list[tuple[Epoch, float]]:
        """Each epoch with the time at which it would have ended in a run that never paused."""
        ends = accumulate((epoch.seconds for epoch in history), initial=self.start_time)
        return list(zip(history, list(ends)[1:], strict=True))


class RunResult(RunInfo, frozen=True, kw_only=True):
    """`result.json`, written last: a run is finished when it exists. It is all that a report needs."""

    epochs: int
    best_epoch: int
    stopped_by: str
    val: float
    test: float | None  # None for a trial
    val_last_epoch: float
    test_last_epoch: float | None
    test_details: dict[str, float] = {}
    test_details_last_epoch: dict[str, float] = {}
    val_details: dict[str, float] = {}
    val_balanced: float | None = None
    seconds_per_epoch: float
    weights_id: str
    checkpoints: dict[str, str]  # file name -> SHA-256
    notes: tuple[str, ...] = ()  # of each resume that may have cost the run its repeatability
    caveats: tuple[str, ...] = ()  # of inputs that the network could not use

    def __post_init__(self) -> None:
        if not self.spec.is_selection and None in (self.test, self.test_last_epoch):
            raise ValueError("only a trial may lack its test scores")

    @property
    def val_for_choice(self) -> float:
        """What runs on one dataset are ranked by."""
        return self.val if self.val_balanced is None else self.val_balanced

    def test_at(self, which: Which = "best") -> float:
        """The test score of a run that is no trial."""
        score = self.test if which == "best" else self.test_last_epoch
        assert score is not None
        return score


class Failure(msgspec.Struct, frozen=True):
    cause: str
    diverged: bool = False
    out_of_memory: bool = False

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        cause = str(error) if isinstance(error, GnnkitError) else f"{type(error).__name__}: {error}"
        return cls(cause, isinstance(error, Diverged), isinstance(error, (OutOfMemory, MemoryError)))


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def of(cls, spec: RunSpec, runs_dir: Path) -> "RunFolder":
        configuration = f"{_file_name(spec.model.name)}-{spec.config_id[:10]}"
        fold = "" if spec.protocol == "fixed" and not spec.fold else f"-fold-{spec.fold}"
        name = f"seed-{spec.seed}"
        if spec.search and spec.search.is_drawn and not spec.search.final:
            # Named without its settings, so that a search finds what it has drawn before.
            configuration = f"{_file_name(spec.model.name)}-search-{spec.row_id[:10]}"
            name = f"trial-{spec.search.trial}"
        return cls(runs_dir / _file_name(spec.dataset.name) / configuration / f"{name}{fold}")

    @property
    def info_file(self) -> Path:
        return self.path / "run.json"

    @property
    def result_file(self) -> Path:
        return self.path / "result.json"

    @property
    def history_file(self) -> Path:
        return self.path / "history.json"

    @property
    def failure_file(self) -> Path:
        return self.path / "failure.json"

    @property
    def tag_file(self) -> Path:
        return self.path / "tag.txt"

    @property
    def source_index(self) -> Path:
        return self.path / "source.json"

    @property
    def source_folder(self) -> Path:
        return self.path / "source"

    def checkpoint_file(self, which: Which) -> Path:
        return self.path / f"{which}.safetensors"

    @property
    def finished(self) -> bool:
        return self.result_file.exists()

    @property
    def running(self) -> bool:
        path = self.path / LOCK_NAME
        try:
            if path.exists():
                with filelock.FileLock(path, blocking=False):
                    return False
        except filelock.Timeout:
            return True
        except OSError:  # a folder that we may only read
            pass
        return False

    def same_seed_elsewhere(self) -> list["RunFolder"]:
        """The runs of this dataset, model, seed and fold under other settings."""
        own, model = self.path.parent, self.path.parent.name.rpartition("-")[0]
        others = sorted(each for each in own.parent.glob(f"{model}-*") if each != own)
        return [RunFolder(each / self.path.name) for each in others if (each / self.path.name).is_dir()]

    def tag(self) -> str | None:
        return read_text(self.tag_file).strip() or None if self.tag_file.exists() else None

    def set_tag(self, tag: str) -> None:
        write_bytes(self.tag_file, f"{tag}\n".encode(errors="replace"))

    def record(self) -> RunInfo:
        """The result, or what there is so far."""
        return self.result() if self.finished else self.info()

    def info(self) -> RunInfo:
        return read_json(self.info_file, RunInfo, format_version=FORMAT_VERSION)

    def result(self) -> RunResult:
        return read_json(self.result_file, RunResult, format_version=FORMAT_VERSION)

    def history(self) -> list[Epoch]:
        return read_json(self.history_file, list[Epoch]) if self.history_file.exists() else []

    def failure(self) -> str | None:
        return read_json(self.failure_file, Failure).cause if self.failure_file.exists() else None

    @property
    def diverged(self) -> bool:
        return self.failure_file.exists() and read_json(self.failure_file, Failure).diverged

    @property
    def out_of_memory(self) -> bool:
        return self.failure_file.exists() and read_json(self.failure_file, Failure).out_of_memory

    def why_unfinished(self) -> str:
        failure = self.failure()
        return f"failed: {failure}" if failure else "unfinished; repeat its train command to resume it"

    def verify_checkpoints(self, result: RunResult) -> None:
        self.verify_checkpoint("best", result)
        self.verify_checkpoint("last", result)

    def verify_checkpoint(self, which: Which, result: RunResult) -> None:
        path = self.checkpoint_file(which)
        if not path.is_file():
            raise InputError("the checkpoint is missing", path=path)
        if file_checksum(path) != result.checkpoints.get(path.name):
            raise InputError("the checkpoint is truncated or altered: its checksum differs", path=path)


def _file_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")[-60:] or "unnamed"


def runs_below(folder: Path, _seen: set[tuple[int, int]] | None = None) -> Iterator[Path]:
    """In name order. `rglob` would pass over linked and unreadable folders in silence."""
    seen = set() if _seen is None else _seen
    try:
        status = folder.stat()
        if (status.st_dev, status.st_ino) in seen:
            return
        seen.add((status.st_dev, status.st_ino))
        with os.scandir(folder) as entries:
            may_be_folder = {each.name: each.is_symlink() or each.is_dir() for each in entries}
    except NotADirectoryError:  # a link to a file
        return
    except OSError as error:
        log.warning("%s cannot be searched for runs: %s", folder, describe_os_error(error))
        return
    if may_be_folder.keys() & {"run.json", "result.json"}:
        yield folder
    for name in sorted(filter(may_be_folder.get, may_be_folder)):
        yield from runs_below(folder / name, seen)


def find_runs(paths: Iterable[PathLike]) -> list[RunFolder]:
    """The runs at or below each path, finished or not, each once."""
    found: dict[Path, RunFolder] = {}
    for path in map(Path, paths):
        if not path.is_dir():
            raise InputError("not a folder of runs" if path.exists() else "no such folder", path=path)
        folders = list(runs_below(path))
        if not folders:
            raise InputError("no runs here; make some with `gnnkit train`", path=path)
        for folder in folders:
            found.setdefault(folder.resolve(), RunFolder(folder))
    return list(found.values())


def one_run(path: PathLike) -> RunFolder:
    first, *others = find_runs([path])
    if others:
        raise InputError(f"holds {len(others) + 1} runs; name one, such as {first.path}", path=path)
    return first

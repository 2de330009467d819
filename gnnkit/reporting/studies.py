"""A study, named where a folder of runs could stand."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from gnnkit.core.errors import InputError
from gnnkit.core.folders import PathLike, shipped
from gnnkit.core.names import normalise
from gnnkit.core.runs import RunFolder
from gnnkit.core.text import counted


@dataclass
class Sources:
    paths: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    datasets: dict[str, int] = field(default_factory=dict)  # each one's place in the studies


def open_sources(
    given: Iterable[PathLike], runs_dir: PathLike | None, data_dir: PathLike | None, catalog: PathLike | None
) -> Sources:
    """Each study gives way to the runs that it asks for today."""
    sources = Sources()
    for path in map(Path, given):
        if not _is_study(path):
            sources.paths.append(path)
            continue
        from gnnkit.experiment.sweep.sweep import sweep

        runs = sweep(path, status=True, runs_dir=runs_dir, data_dir=data_dir, catalog=catalog).runs
        begun = [run.path for run in runs if run.path and _has_begun(RunFolder(run.path))]
        if not begun:
            raise InputError("none of its runs has begun; train them with `gnnkit sweep`", path=path)
        if len(begun) < len(runs):
            missing = counted(len(runs) - len(begun), "run")
            sources.warnings.append(f"{path} lacks {missing}, which `gnnkit sweep` would train")
        sources.paths += begun
        for run in runs:
            sources.datasets.setdefault(run.dataset, len(sources.datasets))
    return sources


def _is_study(path: Path) -> bool:
    if path.suffix.lower() == ".toml":
        return not path.is_dir()
    return not path.exists() and (shipped("studies") / f"{normalise(str(path))}.toml").is_file()


def _has_begun(run: RunFolder) -> bool:
    return run.finished or run.info_file.exists()

"""Where work runs: in processes here, on Slurm or on Ray. Its results travel through a shared folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gnnkit.core.errors import InputError
from gnnkit.core.names import choose
from gnnkit.executors.base import Executor, Resources
from gnnkit.executors.local import Local
from gnnkit.executors.ray import Ray
from gnnkit.executors.slurm import Slurm

__all__ = ["Executor", "Resources", "make_cluster", "make_executor"]


def make_executor(
    on: str, resources: Resources, shared: Path, slurm: Mapping[str, Any] | None = None
) -> Executor:
    """Nothing is imported or contacted until there is work. Slurm's scripts and logs go under `shared`."""
    on = choose(on, ("local", "slurm", "ray"), "executor")
    if on == "slurm":
        return Slurm(resources, shared.absolute() / ".slurm", slurm or {})
    if slurm:
        raise InputError("--slurm has no effect without --on slurm")
    return Ray(resources) if on == "ray" else Local(resources)


def make_cluster(
    on: str, jobs: int | None, workers: int | None, shared: Path, slurm: Mapping[str, Any]
) -> Executor | None:
    """For `generate`, which has processes of its own and so needs none for `local`."""
    executor = make_executor(on, Resources(jobs, max(workers or 1, 1), gpus=False), shared, slurm)
    if not isinstance(executor, Local):
        return executor
    if jobs is not None:
        raise InputError("--jobs goes with --on slurm or --on ray; on this machine, give --workers")
    return None

"""Where work runs: in processes here, on Slurm or on Ray. Its results travel through a shared folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gnnkit.core.errors import InputError
from gnnkit.core.names import choose
from gnnkit.experiment.executors.base import Executor, Resources
from gnnkit.experiment.executors.local import Local
from gnnkit.experiment.executors.ray import Ray
from gnnkit.experiment.executors.slurm import Slurm

__all__ = ["Executor", "Resources", "make_executor"]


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

"""How much of a dataset may be held in memory. It needs no torch."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

from gnnkit.core.settings import parse_size

_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_limit(max_memory: int | str | None) -> float:
    """The setting, or else half of the memory that this process may use."""
    return usable_memory() / 2 if max_memory is None else parse_size(max_memory)


def usable_memory() -> int:
    return min([psutil.virtual_memory().total, *_cgroup_limits(), *_slurm_limits()])


def _cgroup_limits() -> Iterator[int]:
    """A limit binds every group below it, and Slurm sets it on the job, above the task's own group."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # versions 1 and 2
        own = PurePosixPath(group.lstrip("/"))
        for file in (_CGROUPS / controllers / folder / name for folder in (own, *own.parents)):
            if os.access(file, os.R_OK) and (limit := file.read_text().strip()).isdigit():
                yield int(limit)


def _slurm_limits() -> Iterator[int]:
    """Some clusters enforce these by watching the job, with no cgroup. 0 asks for the whole node."""
    per_node, per_cpu, cpus = (
        int(value) if (value := os.environ.get(name, "")).isdigit() else 0
        for name in ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE")
    )
    yield from (megabytes << 20 for megabytes in (per_node, per_cpu * cpus) if megabytes)

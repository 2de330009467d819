"""Tasks on a Ray cluster that is already running."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from typing import Any

from gnnkit.core.errors import InputError
from gnnkit.core.progress import log
from gnnkit.executors.base import Endings, Resources, Task, as_worker, import_extra
from gnnkit.executors.workers import ATTEMPTS


@dataclass(frozen=True)
class Ray:
    resources: Resources

    def map(self, work: Callable[[Task], None], tasks: Sequence[Task]) -> Endings[Task]:
        with _connected() as ray:
            remote = ray.remote(**self._needs(ray), max_retries=ATTEMPTS - 1)(as_worker)
            shared, waiting = ray.put(work), deque(tasks)
            running: dict[Any, Task] = {}
            try:
                while waiting or running:
                    while waiting and len(running) < (self.resources.jobs or len(tasks)):
                        task = waiting.popleft()
                        running[remote.remote(shared, task)] = task
                    for ended in ray.wait(list(running), timeout=1)[0]:
                        yield running.pop(ended), _failure(ray, ended)
            finally:
                for each in running:
                    ray.cancel(each)

    def _needs(self, ray: Any) -> dict[str, int]:
        threads = self.resources.threads
        if all(node["Resources"].get("CPU", 0) < threads for node in ray.nodes()):
            log.warning("No node of the Ray cluster has %d CPUs, so the work waits for one to join.", threads)
        return {
            "num_cpus": threads,
            "num_gpus": int(self.resources.gpus and "GPU" in ray.cluster_resources()),
        }


@contextmanager
def _connected() -> Iterator[Any]:
    """The caller's own connection if there is one; else to RAY_ADDRESS, or to the cluster of this machine."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = import_extra("ray", "ray")
    with redirect_stdout(sys.stderr):  # Ray prints its notices, and stdout is for results alone
        if ray.is_initialized():
            yield ray
            return
        try:
            ray.init(address=os.environ.get("RAY_ADDRESS") or "auto", logging_level="warning")
        except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
            raise InputError(
                f"cannot join a Ray cluster; start one with `ray start --head`, or set RAY_ADDRESS: {error}"
            ) from error
        try:
            yield ray
        finally:
            ray.shutdown()


def _failure(ray: Any, ended: Any) -> str | None:
    try:
        return ray.get(ended)
    except ray.exceptions.RayError as error:
        return f"{type(error).__name__}: {error}"

"""Getting a plan's graphs into the staging folder."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

import numpy as np

from gnnkit.core.errors import GnnkitError
from gnnkit.core.progress import Tracker, clock, log, track
from gnnkit.data.columns import layout_fault, take
from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import LEVELS
from gnnkit.data.staging import Staging
from gnnkit.datasets.source import IndexedPlan, StreamedPlan, WholePlan
from gnnkit.executors.workers import ATTEMPTS, run_in_workers

_SHARD_BYTES = 32 << 20
_COSTLY_FAILURES_ALLOWED = 5
_GRAPHS_BEFORE_ESTIMATE = 20


@dataclass(frozen=True)
class Job:
    """Makes a range of graphs. It pickles, and needs only the staging folder, so it can run anywhere."""

    plan: IndexedPlan
    staging: Staging

    def __call__(self, graphs: range) -> None:
        self.staging.add(graphs.start, map(self.plan.graph, graphs))


def produce_indexed(plan: IndexedPlan, staging: Staging, *, label: str, shard_size: int, workers: int) -> int:
    """Make the graphs that the staging folder still lacks, and return the total."""
    total = plan.counts.total
    staging.discard_damaged()
    units = staging.missing(total, 1 if plan.costly else shard_size)
    done = total - sum(map(len, units))
    if done:
        log.info("Resuming: %d of %d graphs are already made", done, total)

    costs = {unit: sum(map(plan.cost, unit)) for unit in units}
    cost_left, cost_done, started = sum(costs.values()), 0.0, time.monotonic()
    failures: dict[range, str] = {}
    with (
        track(label, total, done=done) as tracker,
        closing(_run(Job(plan, staging), units, workers)) as results,
    ):
        for unit, failure in results:
            if failure is not None:
                failures[unit] = failure
                # One hard instance should not idle the machine, but a broken solver should stop it.
                if not plan.costly or len(failures) >= _COSTLY_FAILURES_ALLOWED:
                    break
                continue
            cost_left, cost_done = cost_left - costs[unit], cost_done + costs[unit]
            # Wall time includes the graphs still in hand, so quick ones that end first do not flatter it.
            seconds = (time.monotonic() - started) * max(cost_left, 0) / (cost_done or 1)
            known = done + _GRAPHS_BEFORE_ESTIMATE <= tracker.done + len(unit) < total
            tracker.advance(len(unit), time_left=f"about {clock(seconds)}" if known else "")
    if failures:
        raise GnnkitError(_describe(failures))
    return total


def _run(job: Job, units: list[range], workers: int) -> Generator[tuple[range, str | None], None, None]:
    if job.plan.costly or min(workers, len(units)) > 1:
        yield from run_in_workers(job, units, workers)
        return
    for unit in units:
        job(unit)
        yield unit, None


def _describe(failures: dict[range, str]) -> str:
    lines = [
        (f"graph {unit[0]}" if len(unit) == 1 else f"graphs {unit[0]} to {unit[-1]}")
        + f" failed {ATTEMPTS} times: {reason.strip()}"
        for unit, reason in sorted(failures.items(), key=lambda item: item[0].start)
    ]
    return "\n".join([*lines, "No graph was replaced. The finished ones are kept for the next attempt."])


def produce_streamed(plan: StreamedPlan, staging: Staging, *, label: str, shard_size: int) -> int:
    """Store the graphs as they are read, and return how many there were."""
    staging.clear()
    records, total = iter(plan.graphs()), 0
    try:
        with track(label, plan.total) as tracker:
            while added := staging.add(total, _one_shard(records, shard_size, tracker)):
                total += added
    except BaseException:
        staging.clear()  # an import starts afresh, so its pieces would only take up room
        raise
    return total


def produce_whole(plan: WholePlan, staging: Staging, *, shard_size: int) -> int:
    if fault := layout_fault(plan.columns, plan.schema):
        raise GnnkitError(f"the source made graphs that cannot be stored: {fault}")
    staging.clear()
    numbers = np.arange(len(plan.columns))
    for start in numbers[::shard_size].tolist():
        staging.add_columns(start, take(plan.columns, numbers[start : start + shard_size]))
    return len(numbers)


def _one_shard(records: Iterator[GraphRecord], shard_size: int, tracker: Tracker) -> Iterator[GraphRecord]:
    size = 0
    for record in islice(records, shard_size):
        yield record
        tracker.advance()
        size += 8 * len(record.src)
        size += sum(np.asarray(each).nbytes for level in LEVELS for each in record.fields(level).values())
        if size >= _SHARD_BYTES:
            return

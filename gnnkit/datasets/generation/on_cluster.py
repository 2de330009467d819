"""Making a plan's graphs on a cluster. Its machines add them to one shared staging folder."""

from contextlib import chdir, closing
from dataclasses import dataclass
from pathlib import Path

from gnnkit.core.errors import GnnkitError
from gnnkit.core.progress import log, track
from gnnkit.data.staging import Staging
from gnnkit.datasets.generation.fill_staging import Job
from gnnkit.datasets.source import IndexedPlan
from gnnkit.executors import Executor
from gnnkit.executors.base import eventually
from gnnkit.executors.workers import run_in_workers

_MOST_BUNDLES = 500  # a scheduler's job for each of 12,000 tours would mostly be overhead
_FAILURES_SHOWN = 5

Bundle = tuple[range, ...]


@dataclass(frozen=True)
class _BundleJob:
    job: Job
    workers: int
    folder: Path  # against which the plan's relative paths are meant

    def __call__(self, bundle: Bundle) -> None:
        made = {piece.graphs for piece in self.job.staging.pieces()}  # before this job was pre-empted
        with chdir(self.folder):
            endings = run_in_workers(self.job, [unit for unit in bundle if unit not in made], self.workers)
            failures = [f"from graph {unit.start}: {reason.strip()}" for unit, reason in endings if reason]
        if failures:
            raise GnnkitError("\n".join(failures[:_FAILURES_SHOWN]))


def produce_on_cluster(
    cluster: Executor, plan: IndexedPlan, staging: Staging, *, label: str, shard_size: int, workers: int
) -> int:
    """Make the graphs that the staging folder still lacks, with `workers` processes in each job."""
    total = plan.counts.total
    staging.discard_damaged()
    units = staging.missing(total, 1 if plan.costly else shard_size)
    if not units:
        return total
    if done := total - sum(map(len, units)):
        log.info("Resuming: %d of %d graphs are already made", done, total)
    # Dealt out like cards, from the costliest down, so that the bundles take about equally long.
    units.sort(key=lambda unit: -sum(map(plan.cost, unit)))
    count = min(-(-len(units) // workers), _MOST_BUNDLES)
    bundles = [tuple(units[first::count]) for first in range(count)]

    failures = []
    with (
        track(label, total, done=done) as tracker,
        closing(cluster.map(_BundleJob(Job(plan, staging), workers, Path.cwd()), bundles)) as endings,
    ):
        for bundle, failure in endings:
            failures += [failure] if failure else []
            tracker.advance(0 if failure else sum(map(len, bundle)))
    eventually(lambda: failures or not sum(map(len, staging.missing(total, total))))
    if missing := sum(map(len, staging.missing(total, total))):
        causes = failures[:_FAILURES_SHOWN] or [f"every machine must see {staging.folder}"]
        ending = "No graph was replaced. The finished ones are kept for the next attempt."
        raise GnnkitError("\n".join([f"{missing} of {total} graphs were not made:", *causes, ending]))
    return total

"""Finds a finished run whose epochs are, bit for bit, the first epochs of a new one."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from gnnkit.core.errors import InputError
from gnnkit.core.progress import log
from gnnkit.core.runs import Environment, Epoch, RunFolder, RunResult
from gnnkit.core.spec import RunSpec
from gnnkit.tasks.metrics import Metric
from gnnkit.training.schedule import Schedule


def shorter_run(
    spec: RunSpec, folder: RunFolder, environment: Environment, metric: Metric
) -> RunFolder | None:
    """The longest that qualifies, among the runs that differ from `spec` only in `train.epochs`."""
    refusals = []
    for run, result in sorted(_other_lengths(spec, folder), key=lambda each: -each[1].epochs):
        try:
            history = run.history()
            if len(history) != result.epochs:
                raise InputError("its history is not whole")
            reason = _difference(result, environment) or _parting(
                history, Schedule(spec.settings, metric, spec.search)
            )
            if reason is None:
                run.verify_checkpoint("last", result)
                return run
        except InputError as error:
            reason = error.cause
        refusals.append((run.path, reason))
    if refusals:
        log.info("Starting afresh, not from %s: %s", *refusals[0])
    return None


def _other_lengths(spec: RunSpec, folder: RunFolder) -> list[tuple[RunFolder, RunResult]]:
    found = []
    for run in folder.same_seed_elsewhere():
        with suppress(InputError):  # an unfinished or damaged neighbour is no concern of this run
            result = run.result()
            train = replace(spec.settings.train, epochs=result.spec.settings.train.epochs)
            # A recipe's warm-up shrinks with the epochs. Whether that mattered shows in the rates.
            optim = replace(spec.settings.optim, warmup=result.spec.settings.optim.warmup)
            twin = replace(spec, settings=replace(spec.settings, train=train, optim=optim))
            differs = train.epochs != spec.settings.train.epochs
            if differs and twin.run_id == result.run_id and result.epochs <= spec.settings.train.epochs:
                found.append((run, result))
    return found


def _difference(result: RunResult, environment: Environment) -> str | None:
    if result.notes:
        return f"it {result.notes[0]}"
    if result.environment.threads != environment.threads:
        return f"its thread count was {result.environment.threads}, not {environment.threads}"
    return None if result.environment == environment else "it was trained on other hardware or versions"


def _parting(history: Sequence[Epoch], schedule: Schedule) -> str | None:
    """Where the new run's schedule would have done otherwise, as a cosine does from its second epoch."""
    for epoch in history:
        if schedule.stopped_by:
            return f"{schedule.stopped_by} ends this run after epoch {schedule.epochs}"
        if schedule.rate != epoch.lr:
            return (
                f"its rate in epoch {epoch.epoch} was {epoch.lr:.3g}, and this run's is {schedule.rate:.3g}"
            )
        schedule.observe(epoch)
    return None

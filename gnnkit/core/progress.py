"""Progress on stderr: a live Rich bar on a terminal, an occasional plain line anywhere else."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn
from rich.table import Column

log = logging.getLogger("gnnkit")

# Markup is off so that a user's `[name]` stays text.
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False)

_SECONDS_BETWEEN_LINES = 10.0


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Tracker:
    """Counts finished work and estimates the time left from the pace so far."""

    def __init__(self, label: str, total: int | None, done: int, bar: tuple[Progress, TaskID] | None) -> None:
        self.label, self.total, self.done = label, total, done
        self._bar = bar
        self._done_at_start = done
        self._started = self._last_line = time.monotonic()

    def advance(self, count: int = 1, *, status: str = "", time_left: str | None = None) -> None:
        """`time_left` replaces the estimate, for work whose pace or end the caller knows better."""
        self.done += count
        now = time.monotonic()
        if time_left is None and self.total and self.done > self._done_at_start:
            pace = (now - self._started) / (self.done - self._done_at_start)
            time_left = clock(pace * max(self.total - self.done, 0))
        counted = f"{self.done}/{self.total}" if self.total else str(self.done)
        text = "  ".join(filter(None, [counted, status, time_left and f"{time_left} left"]))
        if self._bar:
            progress, task = self._bar
            progress.update(task, completed=self.done, text=text)
        elif now - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = now
            log.info("%s %s", self.label, text)


@contextmanager
def track(label: str, total: int | None, *, done: int = 0) -> Iterator[Tracker]:
    """Show progress while the `gnnkit` logger is at INFO, as it is on the command line."""
    if not (stderr.is_terminal and log.isEnabledFor(logging.INFO)):
        yield Tracker(label, total, done, None)
        return
    columns = (
        TextColumn("{task.description}", markup=False, style="bold"),
        BarColumn(bar_width=16),
        TextColumn("{task.fields[text]}", markup=False, table_column=Column(no_wrap=False)),
    )
    with Progress(*columns, console=stderr, transient=True, refresh_per_second=4) as progress:
        task = progress.add_task(label, total=total, completed=done, text="")
        yield Tracker(label, total, done, (progress, task))

"""Progress: a live bar on a terminal or in a notebook, an occasional plain line anywhere else."""

import html
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column

log = logging.getLogger("gnnkit")

# Markup is off so that a user's `[name]` stays text.
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False)

_SECONDS_BETWEEN_LINES = 10.0
_DRAWS_PER_SECOND = 4

Bar = Callable[[int, str], None]  # takes the count, and the text beside it


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Tracker:
    """Counts finished work and estimates the time left from the pace so far."""

    def __init__(self, label: str, total: int | None, done: int, bar: Bar | None) -> None:
        self.label, self.total, self.done = label, total, done
        self._bar = bar
        self._done_at_start = done
        self._started = self._last_line = time.monotonic()

    def advance(self, count: int = 1, *, status: str = "", time_left: str | None = None) -> None:
        """`time_left` replaces the estimate, for work whose pace or end the caller knows better."""
        self.done += count
        now = time.monotonic()
        if time_left is None and self.total and self.total > self.done > self._done_at_start:
            pace = (now - self._started) / (self.done - self._done_at_start)
            time_left = clock(pace * (self.total - self.done))
        counted = f"{self.done}/{self.total}" if self.total else str(self.done)
        text = "  ".join(filter(None, [counted, status, time_left and f"{time_left} left"]))
        if self._bar:
            self._bar(self.done, text)
        elif now - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = now
            log.info("%s %s", self.label, text)


class _CellBar:
    """One line of a notebook's output, replaced in place. It needs no widgets, and stays when it is saved."""

    def __init__(self, label: str, total: int | None) -> None:
        self._label, self._total = label, total
        self._handle: Any = None
        self._waiting: tuple[int, str] | None = None
        self._next_draw = 0.0

    def __call__(self, done: int, text: str) -> None:
        self._waiting = done, text
        if time.monotonic() >= self._next_draw:
            self.draw()

    def draw(self) -> None:
        from IPython.display import DisplayHandle

        if self._waiting is None:
            return
        (done, text), self._waiting = self._waiting, None
        bar = f'<progress value="{done}" max="{self._total}"></progress> ' if self._total else ""
        line = f"{self._label} {text}"
        forms = {"text/plain": line, "text/html": f"{bar}<code>{html.escape(line)}</code>"}
        is_new, self._handle = self._handle is None, self._handle or DisplayHandle()
        (self._handle.display if is_new else self._handle.update)(forms, raw=True)
        self._next_draw = time.monotonic() + 1 / _DRAWS_PER_SECOND


@contextmanager
def track(label: str, total: int | None, *, done: int = 0) -> Iterator[Tracker]:
    """Shown while the `gnnkit` logger is at INFO, as on the command line; in a notebook, by default too."""
    if stderr.is_jupyter and log.level <= logging.INFO:
        bar = _CellBar(label, total)
        try:
            yield Tracker(label, total, done, bar)
        finally:
            bar.draw()
        return
    if not (stderr.is_terminal and log.isEnabledFor(logging.INFO)):
        yield Tracker(label, total, done, None)
        return
    columns = (
        TextColumn("{task.description}", markup=False, style="bold"),
        BarColumn(bar_width=16),
        TextColumn("{task.fields[text]}", markup=False, table_column=Column(no_wrap=False)),
    )
    with Progress(*columns, console=stderr, transient=True, refresh_per_second=_DRAWS_PER_SECOND) as progress:
        task = progress.add_task(label, total=total, completed=done, text="")
        yield Tracker(
            label, total, done, lambda count, text: progress.update(task, completed=count, text=text)
        )

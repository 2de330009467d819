"""The one way in which gnnkit compiles with numba."""

import functools
import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numba
from filelock import FileLock
from numba.core.caching import FunctionCache

from gnnkit.core.allocator import collector_paused
from gnnkit.core.progress import log

_FAMILIES = [Path(__file__).parents[1] / name for name in ("ops/cpu", "tsp")]


class _ForgivingCache(FunctionCache):
    """A kill or a full disk can leave an empty or half-written file, and the cure is to compile again."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            found = super().load_overload(*arguments)
        except (EOFError, UnpicklingError):
            found = None
            with suppress(OSError):
                self.flush()
        if found is None:
            _say_so()
        return found

    def save_overload(self, *arguments: Any) -> None:
        # Two processes that saved one function at once could give two signatures the same file.
        with suppress(OSError, EOFError, UnpicklingError), FileLock(Path(self.cache_path, ".lock")):
            super().save_overload(*arguments)


@functools.cache
def _say_so() -> None:
    log.info("Compiling kernels for this machine. They are kept, so later commands start sooner.")


def has_compiled() -> bool:
    """Whether this process has missed anything in the cache."""
    return bool(_say_so.cache_info().currsize)


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, cached on disk wherever that is possible."""

    def decorate(function: Callable[..., Any]) -> Any:
        # numba watches only the function's own file, so it would keep a helper's old code after an update.
        function.__qualname__ += f"_{_digest(_family(Path(function.__code__.co_filename)))}"
        dispatcher = numba.njit(**{"no_cfunc_wrapper": True, **options})(function)
        dispatcher.compile = collector_paused()(dispatcher.compile)
        with suppress(RuntimeError):  # numba found no folder to write to, as in a read-only container
            dispatcher._cache = _ForgivingCache(function)
        return dispatcher

    return decorate


def _family(file: Path) -> Path:
    """The folder whose kernels may call each other. A subfolder's call those above it, and the reverse."""
    return next((each for each in _FAMILIES if file.is_relative_to(each)), file.parent)


@functools.cache
def _digest(folder: Path) -> str:
    source = b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(source).hexdigest()[:8]

"""The one way in which gnnkit compiles with numba."""

import functools
import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numba
from numba.core.caching import FunctionCache


class _ForgivingCache(FunctionCache):
    """A kill or a full disk can leave an empty or half-written file, and the cure is to compile again."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except (EOFError, UnpicklingError):
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().save_overload(*arguments)


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, cached on disk wherever that is possible."""

    def decorate(function: Callable[..., Any]) -> Any:
        # numba watches only the function's own file, so it would keep a helper's old code after an update.
        function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent)}"
        dispatcher = numba.njit(**options)(function)
        with suppress(RuntimeError):  # numba found no folder to write to, as in a read-only container
            dispatcher._cache = _ForgivingCache(function)
        return dispatcher

    return decorate


@functools.cache
def _digest(folder: Path) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))).hexdigest()[:8]

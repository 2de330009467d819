"""Keeps glibc's allocator and Python's collector from undoing and redoing work."""

import ctypes
import gc
import importlib
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4

_keeping = False


def keep_freed_memory() -> None:
    """So that each training step does not fault its pages in anew.

    For gnnkit's own processes only: a library must not change its host's allocator.
    """
    global _keeping
    if platform.system() == "Linux" and hasattr(libc := ctypes.CDLL(None), "gnu_get_libc_version"):
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
        _keeping = True


def keeps_freed_memory() -> bool:
    return _keeping


@contextmanager
def collector_paused() -> Iterator[None]:
    """Around code that makes so many objects that Python would look through torch's again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def import_torch_for_good() -> None:
    """torch's objects last as long as a command does, so the collector is told to pass them over."""
    if "torch" not in sys.modules:
        with collector_paused():
            importlib.import_module("torch")
            gc.freeze()

"""Tells glibc to keep freed memory, so that each training step does not fault its pages in anew."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4

_keeping = False


def keep_freed_memory() -> None:
    """For gnnkit's own processes only: a library must not change its host's allocator."""
    global _keeping
    if platform.system() == "Linux" and hasattr(libc := ctypes.CDLL(None), "gnu_get_libc_version"):
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
        _keeping = True


def keeps_freed_memory() -> bool:
    return _keeping

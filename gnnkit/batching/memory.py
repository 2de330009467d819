"""How much of a dataset may be held in memory. It needs no torch."""

import math
import os

from gnnkit.core.settings import parse_size


def memory_limit(max_memory: int | str | None) -> float:
    """The setting, or else half of the machine's memory."""
    if max_memory is not None:
        return parse_size(max_memory)
    if not hasattr(os, "sysconf"):
        return math.inf
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2

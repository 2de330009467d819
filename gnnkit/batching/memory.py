"""How much of a dataset may be held in memory. It needs no torch."""

import math
import os
import re

from gnnkit.core.errors import InputError


def parse_size(size: int | str) -> int:
    """Bytes. 1GB is 10^9 of them, and 1GiB 2^30."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([kmgt])(i?))?b?", str(size).strip().lower())
    unit = (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ") if match else 0
    if not match or float(match[1]) * unit < 1:
        raise InputError(f"setting data.max_memory takes a size such as 500MB or 2GiB, not {size!r}")
    return round(float(match[1]) * unit)


def memory_limit(max_memory: int | str | None) -> float:
    """The setting, or else half of the machine's memory."""
    if max_memory is not None:
        return parse_size(max_memory)
    if not hasattr(os, "sysconf"):
        return math.inf
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2

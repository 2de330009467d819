"""Floats below 1e-38, which weight decay leaves in unused units and a CPU works on very slowly."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def flushing_subnormals() -> Iterator[None]:
    """Count them as zero, if torch is on one thread.

    The switch belongs to a thread. A pool's threads keep the setting that they were born with, so with more
    than one the bits would depend on what the process had done before.
    """
    if torch.get_num_threads() > 1 or _are_flushed():
        yield
        return
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _are_flushed() -> bool:
    return sys.float_info.min / 2 == 0

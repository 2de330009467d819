"""Named random streams.

A stream is derived by hashing (seed, purpose, index). Plain lists would not do:
NumPy's `SeedSequence([1, 2])` equals `SeedSequence([1, 2, 0])`.
"""

import hashlib

import numpy as np


def derive_seed(seed: int, purpose: str, *index: int) -> int:
    """A 63-bit seed, which both NumPy and torch accept."""
    key = repr((int(seed), purpose, *map(int, index)))
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:8], "little") >> 1


def stream(seed: int, purpose: str, *index: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(derive_seed(seed, purpose, *index)))

"""Small stored datasets of ZINC's schema, for tests that train."""

import numpy as np

from gnnkit.data.records import GraphRecord
from gnnkit.data.splits import Counts
from gnnkit.datasets.published.zinc import SCHEMA
from tests.data.builders import stored


def molecules(name="molecules", *, train=64, seed=0, test_shift=0.0):
    """Random trees, then 8 for validation and 8 for test. The target counts the atoms of type 0."""
    rng = np.random.default_rng(seed)
    records = []
    for number in range(train + 16):
        size = int(rng.integers(1, 9))
        children = np.arange(1, size)
        parents = (rng.random(size - 1) * children).astype(int)
        atoms, bonds = rng.integers(0, 4, size), rng.integers(1, 4, size - 1)
        target = np.float32((atoms == 0).sum() + (test_shift if number >= train + 8 else 0))
        src, dst = np.append(children, parents), np.append(parents, children)
        records.append(GraphRecord(size, src, dst, {"x": atoms}, {"x": np.tile(bonds, 2)}, {"y": target}))
    return stored(records, SCHEMA, [Counts(train, 8, 8).split()], name=name, shard_size=50)

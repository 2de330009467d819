"""Random molecules of ZINC's sizes, for checks and timings that must need no download."""

import numpy as np

from gnnkit.data.dataset import Dataset
from gnnkit.data.records import GraphRecord
from gnnkit.data.splits import Counts
from gnnkit.datasets.published.zinc import ATOMS, SCHEMA
from tests.data.builders import stored


def molecule(random: np.random.Generator) -> GraphRecord:
    """A branched chain with rings. Like ZINC's, it has 9 to 37 atoms, about 23, and about 25 bonds."""
    size = int(np.clip(round(random.normal(23.2, 4.5)), 9, 37))
    bonds = {(max(atom - 1 - int(random.random() < 0.3), 0), atom) for atom in range(1, size)}
    rings = random.choice(size - 5, min(random.poisson(2.75), size - 5), replace=False)
    ends = np.array(sorted(bonds | {(atom, atom + 5) for atom in rings.tolist()})).T
    atoms = np.minimum(random.geometric(0.7, size) - 1, len(ATOMS) - 1)
    orders = random.choice([1, 2, 3], ends.shape[1], p=[0.74, 0.25, 0.01])
    target = np.float32((atoms == 0).sum() / 4 - len(rings))
    return GraphRecord(
        size, ends.ravel(), ends[::-1].ravel(), {"x": atoms}, {"x": np.tile(orders, 2)}, {"y": target}
    )


def molecules(train: int, folder: str) -> Dataset:
    random, held = np.random.default_rng(0), max(train // 10, 1)
    records = [molecule(random) for _ in range(train + 2 * held)]
    splits = [Counts(train, held, held).split()]
    return stored(records, SCHEMA, splits, name="zinc", entry="zinc", shard_size=1000, data_dir=folder)

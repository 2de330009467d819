"""Circular skip links (Murphy et al. 2019): 4-regular rings that 1-WL cannot tell apart."""

import msgspec
import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.seeds import stream
from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Field, Schema
from gnnkit.data.splits import Counts, stratified_folds, total_for_folds
from gnnkit.datasets.source import IndexedPlan, Request

VERSION = 1
OPTIONS = {"n", "seed"}

NODES = 41
SKIPS = (2, 3, 4, 5, 6, 9, 11, 12, 13, 16)
FOLDS = 5

SCHEMA = Schema(
    (Field("y", "graph", "target", "int64", vocabulary=(tuple(f"skip {skip}" for skip in SKIPS),)),),
    metric="accuracy",
)


class Settings(msgspec.Struct, frozen=True):
    pass


class SkipLinks(IndexedPlan):
    def __init__(self, request: Request[Settings]) -> None:
        train = request.counts().train
        if train < FOLDS - 2:
            raise InputError(f"csl has {FOLDS} folds, so --n must be at least {FOLDS - 2}")
        self.seed = request.seed
        labels = np.arange(total_for_folds(train, FOLDS)) % len(SKIPS)
        self.own_splits = stratified_folds(labels, FOLDS, self.seed)
        super().__init__(SCHEMA, Counts.of(self.own_splits[0]))

    def graph(self, index: int) -> GraphRecord:
        label = index % len(SKIPS)
        ring = stream(self.seed, "graph", index).permutation(NODES)
        steps = (1, -1, SKIPS[label], -SKIPS[label])
        src, dst = np.tile(ring, len(steps)), np.concatenate([np.roll(ring, step) for step in steps])
        return GraphRecord(NODES, src, dst, graph={"y": np.array(label)})


plan = SkipLinks

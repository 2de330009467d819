"""Skip-gram with negative sampling (Mikolov et al. 2013), on one thread so that it repeats exactly."""

import math

import numpy as np

from gnnkit.core.compiling import compiled
from gnnkit.data.records import Array


@compiled(fastmath=True, error_model="numpy")
def train_on_walks(
    vectors: Array, outputs: Array, walks: Array, reaches: Array, negatives: Array, rates: Array
) -> None:
    """Move each node within `reaches[w, t]` of `walks[w, t]` towards it, and away from `negatives[w, t]`.

    A pair takes one step of size `rates[w]` up log sigmoid(v . o) + sum_n log sigmoid(-v . o_n).
    """
    length, width = walks.shape[1], vectors.shape[1]
    targets = np.empty(1 + negatives.shape[2], np.int64)
    pulls, before = np.empty(len(targets), np.float32), np.empty(width, np.float32)
    for w in range(len(walks)):
        for t in range(length):
            targets[0], count = walks[w, t], 1
            for node in negatives[w, t]:
                if node != targets[0]:
                    targets[count] = node
                    count += 1
            for near in range(max(t - reaches[w, t], 0), min(t + reaches[w, t] + 1, length)):
                if near == t:
                    continue
                node = walks[w, near]
                for c in range(width):
                    before[c] = vectors[node, c]
                for k in range(count):
                    score, target = np.float32(0), targets[k]
                    for c in range(width):
                        score += before[c] * outputs[target, c]
                    pulls[k] = score
                for k in range(count):
                    bounded = min(max(pulls[k], np.float32(-30)), np.float32(30))
                    pulls[k] = rates[w] * ((k == 0) - 1 / (1 + math.exp(-bounded)))
                for k in range(count):
                    pull, target = pulls[k], targets[k]
                    for c in range(width):
                        vectors[node, c] += pull * outputs[target, c]
                        outputs[target, c] += pull * before[c]

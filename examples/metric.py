"""A metric. It chooses the epoch, and is the score in the report's table.

gnnkit train --model gcn --dataset zinc --params 100k --set train.metric=examples/metric.py:spearman
gnnkit report runs
"""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import spearmanr


def spearman(prediction: NDArray[np.float64], target: NDArray[np.float64]) -> float:
    return spearmanr(prediction, target).statistic


spearman.higher_is_better = True  # type: ignore[attr-defined]

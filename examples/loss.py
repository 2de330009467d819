"""A loss, with an argument after its name.

gnnkit train --model gcn --dataset zinc --params 100k --set train.loss=examples/loss.py:huber:delta=0.5
"""

from torch import Tensor, where


def huber(prediction: Tensor, target: Tensor, delta: float = 1.0) -> Tensor:
    error = (prediction - target).abs()
    return where(error < delta, error**2 / 2, delta * (error - delta / 2)).mean()

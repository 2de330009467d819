"""Copies runs of rows, with no index for each row."""

import numpy as np
import torch
from torch import Tensor

from gnnkit.ops.cpu.launch import Array, serial


@serial
def _copy(values: Array, starts: Array, offsets: Array, row: int, shifts: Array | None, out: Array) -> None:
    for member in range(len(starts)):
        source = values[starts[member] * row :]
        target = out[offsets[member] * row : offsets[member + 1] * row]
        shift = 0 if shifts is None else shifts[member]
        for k in range(len(target)):
            target[k] = source[k] + shift


def take(values: Tensor, starts: Array, offsets: Array) -> Tensor:
    out = values.new_empty(int(offsets[-1]), *values.shape[1:])
    source, target = (each.numpy().reshape(-1).view(np.uint8) for each in (values, out))
    _copy(source, starts, offsets, values.shape[1:].numel() * values.element_size(), None, target)
    return out


def take_shifted(numbers: Tensor, starts: Array, offsets: Array, shifts: Array) -> Tensor:
    out = torch.empty(int(offsets[-1]), dtype=torch.int64)
    _copy(numbers.numpy(), starts, offsets, 1, shifts, out.numpy())
    return out

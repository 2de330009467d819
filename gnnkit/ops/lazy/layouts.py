"""How values move within a row. Equal layouts are one object, so a program's steps hash quickly."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from gnnkit.data.records import Array

Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Pick:
    places: tuple[tuple[int, int], ...]  # for each value: which argument, and where in its row
    runs: tuple[tuple[int, int, int], ...]  # the same as slices: the argument, the start and the stop


@dataclass(frozen=True, eq=False)
class Sum:
    row: Shape
    axes: Shape
    targets: tuple[int, ...]  # the sum to which each value goes


@functools.cache
def _pick(places: tuple[tuple[int, int], ...]) -> Pick:
    runs: list[tuple[int, int, int]] = []
    for arg, place in places:
        if runs and runs[-1][::2] == (arg, place):
            runs[-1] = arg, runs[-1][1], place + 1
        else:
            runs.append((arg, place, place + 1))
    return Pick(places, tuple(runs))


def numbered(row: Shape) -> Array:
    return np.arange(math.prod(row)).reshape(row)


def taken(places: Array) -> Pick:
    return _pick(tuple((0, place) for place in places.ravel().tolist()))


@functools.cache
def spread(row: Shape, over: Shape) -> Pick:
    return taken(np.broadcast_to(numbered(row), over))


@functools.cache
def broadcast(*rows: Shape) -> Shape:
    return np.broadcast_shapes(*rows)


@functools.cache
def joined(rows: tuple[Shape, ...], axis: int) -> tuple[Pick, Shape]:
    args = np.concatenate([np.full(row, arg) for arg, row in enumerate(rows)], axis)
    places = np.concatenate([numbered(row) for row in rows], axis)
    return _pick(tuple(zip(args.ravel().tolist(), places.ravel().tolist(), strict=True))), places.shape


@functools.cache
def summed(row: Shape, axes: Shape) -> Sum:
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(row))
    return Sum(row, axes, tuple(np.broadcast_to(numbered(kept), row).ravel().tolist()))


@functools.cache
def tiled(row: Shape, counts: Shape) -> tuple[Pick, Shape]:
    places = np.tile(numbered(row), counts)
    return taken(places), places.shape

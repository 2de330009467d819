"""A row is a list of vectors. These read and write one, and move or add up its values across lanes."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from gnnkit.ops.cpu.simd import lanes
from gnnkit.ops.cpu.simd.lanes import FLOATS, LANES
from gnnkit.ops.lazy.kernels.vectors import INT, Vector

Lane = tuple[Vector, int] | None  # None is 0


def zero(builder: Any) -> Vector:
    return Vector(builder, FLOATS([0.0] * LANES))


def vector_count(width: int) -> int:
    return -(-width // LANES)


def _order(places: Sequence[int]) -> Any:
    return ir.VectorType(INT, len(places))(list(places))


def _first_lanes(count: int) -> Any:
    return ir.VectorType(ir.IntType(1), LANES)([int(lane < count) for lane in range(LANES)])


class Row:
    """`width` values in memory."""

    def __init__(self, builder: Any, start: Any, width: int) -> None:
        self._builder, self._start, self._width = builder, start, width

    def _place(self, vector: int) -> tuple[Any, int]:
        count = min(self._width - vector * LANES, LANES)
        place = self._builder.gep(self._start, [INT(vector * LANES)])
        return self._builder.bitcast(place, ir.VectorType(ir.FloatType(), count).as_pointer()), count

    def load(self, vector: int) -> Vector:
        builder, (place, count) = self._builder, self._place(vector)
        if count.bit_count() > 1:
            return Vector(builder, lanes.masked_load(builder, place, _first_lanes(count)))
        values = builder.load(place, align=4)
        if count < LANES:
            widened = _order([min(lane, count) for lane in range(LANES)])
            values = builder.shuffle_vector(values, values.type([0.0] * count), widened)
        return Vector(builder, values)

    def store(self, vector: int, values: Vector) -> None:
        """In a piece for each binary digit of the count, since AVX2's masked store is slow."""
        builder, (place, count), done = self._builder, self._place(vector), 0
        first = builder.bitcast(place, ir.FloatType().as_pointer())
        for size in (1 << digit for digit in reversed(range(count.bit_length())) if count >> digit & 1):
            piece = builder.shuffle_vector(values.value, values.value, _order(range(done, done + size)))
            builder.store(
                piece, builder.bitcast(builder.gep(first, [INT(done)]), piece.type.as_pointer()), align=4
            )
            done += size

    def add(self, vector: int, values: Vector) -> None:
        self.store(vector, self.load(vector) + values)


def shuffled(builder: Any, wanted: Sequence[Lane]) -> Vector:
    """Lanes beyond those wanted hold anything."""
    nothing = zero(builder)
    picks = [each or (nothing, lane) for lane, each in enumerate(wanted)]
    first, *others = dict.fromkeys(source for source, _ in picks)
    places = [place if source is first else lane for lane, (source, place) in enumerate(picks)]
    places += range(len(places), LANES)
    if not others and places == list(range(LANES)):
        return first
    result = first.value
    for other in others or [first]:
        for lane, (source, place) in enumerate(picks):
            if source is other and other is not first:
                places[lane] = LANES + place
        result, places = builder.shuffle_vector(result, other.value, _order(places)), list(range(LANES))
    return Vector(builder, result)


def summed(builder: Any, row: Sequence[Vector], targets: Sequence[int | None], width: int) -> list[Vector]:
    """`width` sums, to which `row`'s value k goes at `targets[k]`. Pairs are added in a fixed order."""
    row, targets = _folded(builder, row, targets)
    while True:
        members: list[list[int]] = [[] for _ in range(width)]
        for place, target in enumerate(targets):
            if target is not None:
                members[target].append(place)
        if all(len(each) <= 1 for each in members):
            return _picked(builder, row, [each[0] if each else None for each in members])
        pairs = sorted(
            (each[k], each[k + 1] if k + 1 < len(each) else None)
            for each in members
            for k in range(0, len(each), 2)
        )
        left, right = (_picked(builder, row, side) for side in zip(*pairs, strict=True))
        row = [one + other for one, other in zip(left, right, strict=True)]
        targets = [targets[place] for place, _ in pairs]


def _picked(builder: Any, row: Sequence[Vector], places: Sequence[int | None]) -> list[Vector]:
    wanted = [None if place is None else (row[place // LANES], place % LANES) for place in places]
    return [shuffled(builder, wanted[k : k + LANES]) for k in range(0, len(wanted), LANES)]


def _folded(
    builder: Any, row: Sequence[Vector], targets: Sequence[int | None]
) -> tuple[list[Vector], list[int | None]]:
    """Vectors whose lanes go to the same sums are added as they are, which needs no shuffle."""
    sums: dict[tuple[int | None, ...], Vector] = {}
    for k, vector in enumerate(row):
        own = tuple(targets[k * LANES : (k + 1) * LANES])
        alike = next((each for each in sums if each[: len(own)] == own), None)
        if alike is None:
            sums[own] = vector
        else:
            kept = [(vector, lane) if lane < len(own) else None for lane in range(LANES)]
            sums[alike] = sums[alike] + shuffled(builder, kept)
    return list(sums.values()), [target for each in sums for target in each]

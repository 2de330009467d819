"""The loops around a program: over groups of edges, and over each group's edges in their given order.

A kernel is `void(arguments, part, first group, stop)`. Its arguments are addresses, in the order of
`Fixed`, and then the program's indices, its tensors and, in backward, their gradients and each
gradient's distance from one part's copy to the next.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

from gnnkit.ops.cpu.simd import lanes
from gnnkit.ops.cpu.simd.lanes import FLOATS
from gnnkit.ops.lazy.expressions import Steps
from gnnkit.ops.lazy.kernels.body import Body
from gnnkit.ops.lazy.kernels.rows import Row, vector_count, zero
from gnnkit.ops.lazy.kernels.vectors import Vector, where

WORD = ir.IntType(64)
SIGNATURE = ir.FunctionType(ir.VoidType(), [WORD.as_pointer(), WORD, WORD, WORD])


class Fixed(IntEnum):
    STARTS = 0  # of each group, in ORDER
    ORDER = 1
    NUMBERS = 2
    OUT = 3
    TIES = 4
    GRADIENT = 5


class Ending(NamedTuple):
    """What becomes of each edge's row: `store`, or the `sum`, `amax` or `amin` of its group."""

    kind: str
    includes_own: bool = True  # what the result held before takes part
    counts_ties: bool = False


class Loops:
    def __init__(self, function: Any, steps: Steps, ending: Ending) -> None:
        self._builder = builder = ir.IRBuilder(function.append_basic_block())
        self._steps, self._ending, self._width = steps, ending, steps[-1].width
        self._vectors = range(vector_count(self._width))
        arguments, self._part, self._first, self._stop = function.args
        self._words = (builder.load(builder.gep(arguments, [WORD(k)])) for k in range(1 << 30))
        self._fixed = [next(self._words) for _ in Fixed]
        slots = max((step.detail + 1 for step in steps if step.op == "gathered"), default=0)
        self._indices = [next(self._words) for _ in range(slots)]
        leaves = [number for number, step in enumerate(steps) if not step.args]
        self._tensors = {number: next(self._words) for number in leaves if steps[number].op != "number"}
        self._numbers = {
            number: self._number(k)
            for k, number in enumerate(each for each in leaves if each not in self._tensors)
        }

    def forward(self) -> None:
        work = {"store": self._store, "sum": self._sum}.get(self._ending.kind, self._extreme)
        with self._groups():
            work()
        self._builder.ret_void()

    def _store(self) -> None:
        with self._edges():
            body, out = self._body(), self._fixed_row(Fixed.OUT, self._edge)
            for k in self._vectors:
                out.store(k, body.result(k))

    def _sum(self) -> None:
        out = self._fixed_row(Fixed.OUT, self._group)
        sums = [out.load(k) for k in self._vectors]
        with self._edges(sums):
            body = self._body()
            sums[:] = [each + body.result(k) for k, each in enumerate(sums)]
        for k, each in enumerate(sums):
            out.store(k, each)

    def _extreme(self) -> None:
        builder, (kind, includes_own, counts_ties) = self._builder, self._ending
        out, ties = (self._fixed_row(each, self._group) for each in (Fixed.OUT, Fixed.TIES))

        def beats(one: Vector, other: Vector) -> Vector:
            return one > other if kind == "amax" else one < other

        with builder.if_then(builder.icmp_signed("<", *self._span)):
            worst = zero(builder).like(-math.inf if kind == "amax" else math.inf)
            best = [out.load(k) if includes_own else worst for k in self._vectors]
            counts = [zero(builder) for _ in self._vectors]
            with self._edges(best, counts):
                body = self._body()
                for k in self._vectors:
                    new, old, tied = body.result(k), best[k], counts[k]
                    counts[k] = where(beats(new, old), 1, where(new.equals(old), tied + 1, tied))
                    best[k] = where(beats(new, old) | new.is_nan(), new, old)
            for k, (result, count) in enumerate(zip(best, counts, strict=True)):
                if counts_ties:
                    # torch gives a share to what the result held before, even where that took no part.
                    own = where(out.load(k).equals(result), 1, 0)
                    ties.store(k, where(result.is_nan(), 0, count + own))
                out.store(k, result)

    def backward(self) -> None:
        builder, steps = self._builder, self._steps
        learned = [number for number in self._tensors if steps[number].is_learned]
        firsts = [next(self._words) for _ in learned]
        gradients = {
            number: builder.add(first, builder.mul(self._part, next(self._words)))
            for number, first in zip(learned, firsts, strict=True)
        }
        # Vector by vector, and narrow leaves last, since they may need all of a wide row.
        work = sorted(
            ((number, k) for number in learned for k in range(vector_count(steps[number].width))),
            key=lambda each: (-steps[each[0]].width, each[1]),
        )
        with self._groups():
            seed = self._seed()
            held = [each for each in work if steps[each[0]].op in ("grouped", "shared")]
            sums = [zero(builder) for _ in held]
            with self._edges(sums):
                body = self._body(seed)
                for number, k in work:
                    gradient = body.gradient(number, k)
                    if (number, k) in held:
                        sums[held.index((number, k))] += gradient
                    else:
                        row = self._leaf_row(gradients[number], number)
                        (row.store if steps[number].op == "edge" else row.add)(k, gradient)
            for (number, k), total in zip(held, sums, strict=True):
                row = self._leaf_row(gradients[number], number)
                (row.store if steps[number].op == "grouped" else row.add)(k, total)
        builder.ret_void()

    def _seed(self) -> Any:
        if self._ending.kind == "store":
            return lambda body, k: self._fixed_row(Fixed.GRADIENT, self._edge).load(k)
        given, out, ties = (self._fixed_row(k, self._group) for k in (Fixed.GRADIENT, Fixed.OUT, Fixed.TIES))
        if self._ending.kind == "sum":
            return lambda body, k: given.load(k)
        shares = [given.load(k) / ties.load(k) for k in self._vectors]
        return lambda body, k: where(body.result(k).equals(out.load(k)), 1, 0) * shares[k]

    @contextmanager
    def _groups(self) -> Iterator[None]:
        with cgutils.for_range(self._builder, self._stop, self._first) as loop:
            self._group, starts = loop.index, self._fixed[Fixed.STARTS]
            self._span = [self._word(starts, k) for k in (loop.index, self._builder.add(loop.index, WORD(1)))]
            yield

    @contextmanager
    def _edges(self, *carried: list[Vector]) -> Iterator[None]:
        """The lists hold each pass's first values within the block, and the last pass's results after it."""
        builder, (first, stop) = self._builder, self._span
        before, test, work, after = builder.block, *(builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        place, joins = builder.phi(WORD), [[builder.phi(FLOATS) for _ in each] for each in carried]

        def arrive(block: Any, next_place: Any) -> None:
            place.add_incoming(next_place, block)
            for values, own in zip(carried, joins, strict=True):
                for value, join in zip(values, own, strict=True):
                    join.add_incoming(value.value, block)
                values[:] = [Vector(builder, join) for join in own]

        arrive(before, first)
        builder.cbranch(builder.icmp_signed("<", place, stop), work, after)
        builder.position_at_end(work)
        self._edge = self._word(self._fixed[Fixed.ORDER], place)
        self._gathered = [self._word(index, self._edge) for index in self._indices]
        yield
        arrive(builder.block, builder.add(place, WORD(1)))
        builder.branch(test)
        builder.position_at_end(after)

    def _body(self, seed: Any = None) -> Body:
        def load(number: int, vector: int) -> Vector:
            if number in self._numbers:
                return self._numbers[number]
            return self._leaf_row(self._tensors[number], number).load(vector)

        return Body(self._builder, self._steps, load, seed)

    def _leaf_row(self, address: Any, number: int) -> Row:
        step = self._steps[number]
        if step.op == "gathered":
            return self._row(address, self._gathered[step.detail], step.width)
        rows = {"grouped": self._group, "edge": self._edge, "shared": WORD(0)}
        return self._row(address, rows[step.op], step.width)

    def _fixed_row(self, which: Fixed, row: Any) -> Row:
        return self._row(self._fixed[which], row, self._width)

    def _row(self, address: Any, row: Any, width: int) -> Row:
        builder = self._builder
        values = builder.inttoptr(address, ir.FloatType().as_pointer())
        return Row(builder, builder.gep(values, [builder.mul(row, WORD(width))]), width)

    def _word(self, address: Any, place: Any) -> Any:
        builder = self._builder
        return builder.load(builder.gep(builder.inttoptr(address, WORD.as_pointer()), [place]))

    def _number(self, place: int) -> Vector:
        builder = self._builder
        numbers = builder.inttoptr(self._fixed[Fixed.NUMBERS], ir.FloatType().as_pointer())
        return Vector(builder, lanes.repeat(builder, builder.load(builder.gep(numbers, [WORD(place)]))))

"""The work on one edge: a program's values, and the gradients of its leaves.

Each vector is emitted when it is first asked for, so a wide row is worked through a register at a time.
"""

from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any

from gnnkit.ops.cpu.simd.lanes import LANES
from gnnkit.ops.lazy.expressions import Steps
from gnnkit.ops.lazy.kernels.rows import shuffled, summed, vector_count
from gnnkit.ops.lazy.kernels.rules import RULES
from gnnkit.ops.lazy.kernels.vectors import Vector


class Body:
    """`load(step, vector)` reads a leaf, and `seed(body, vector)` gives the last step's gradient."""

    def __init__(
        self,
        builder: Any,
        steps: Steps,
        load: Callable[[int, int], Vector],
        seed: Callable[["Body", int], Vector] | None = None,
    ) -> None:
        self._builder, self._steps, self._load, self._seed = builder, steps, load, seed
        self._values: dict[tuple[int, int], Vector] = {}
        self._gradients: dict[tuple[int, int], Vector] = {}
        self._whole: dict[tuple[int, int | None], list[Vector]] = {}

    def result(self, vector: int) -> Vector:
        return self.value(len(self._steps) - 1, vector)

    def value(self, step: int, vector: int) -> Vector:
        if (step, vector) not in self._values:
            self._values[step, vector] = self._new_value(step, vector)
        return self._values[step, vector]

    def _new_value(self, number: int, vector: int) -> Vector:
        step = self._steps[number]
        if not step.args:
            return self._load(number, vector)
        if step.op == "pick":
            places = step.detail.places[vector * LANES : (vector + 1) * LANES]
            wanted = [(self.value(step.args[arg], k // LANES), k % LANES) for arg, k in places]
            return shuffled(self._builder, wanted)
        if step.op == "sum":
            if (number, None) not in self._whole:
                row = [self.value(step.args[0], k) for k in range(vector_count(len(step.detail.targets)))]
                self._whole[number, None] = summed(self._builder, row, step.detail.targets, step.width)
            return self._whole[number, None][vector]
        formula = RULES[step.op][0]
        assert formula is not None
        return formula(*(self.value(arg, vector) for arg in step.args))

    def gradient(self, step: int, vector: int) -> Vector:
        if (step, vector) not in self._gradients:
            self._gradients[step, vector] = self._new_gradient(step, vector)
        return self._gradients[step, vector]

    def _new_gradient(self, number: int, vector: int) -> Vector:
        if number == len(self._steps) - 1:
            assert self._seed is not None
            return self._seed(self, vector)
        readers = [
            (reader, position)
            for reader, step in enumerate(self._steps)
            for position, arg in enumerate(step.args)
            if arg == number and step.is_learned
        ]
        return reduce(add, (self._passed_back(*each, vector) for each in readers))

    def _passed_back(self, number: int, position: int, vector: int) -> Vector:
        step = self._steps[number]
        if step.op == "sum":
            targets = step.detail.targets[vector * LANES : (vector + 1) * LANES]
            return shuffled(self._builder, [(self.gradient(number, k // LANES), k % LANES) for k in targets])
        if step.op == "pick":
            if (number, position) not in self._whole:
                row = [self.gradient(number, k) for k in range(vector_count(step.width))]
                targets = [k if arg == position else None for arg, k in step.detail.places]
                width = self._steps[step.args[position]].width
                self._whole[number, position] = summed(self._builder, row, targets, width)
            return self._whole[number, position][vector]
        formula = RULES[step.op][1 + position]
        assert formula is not None
        arguments = (self.value(arg, vector) for arg in step.args)
        return formula(self.gradient(number, vector), self.value(number, vector), *arguments)

"""Inequalities that every tour obeys, in one form that gives the coefficient of any edge at once.

A cut has a handle H, a set of cities, and k teeth. A tooth is a proper subset of the cities in two
non-empty halves (a domino). With no teeth the cut is the subtour inequality x(out of H) >= 2. With an
odd number it is Letchford's domino-parity inequality,

    sum over teeth of [x(out of the tooth) + x(between its halves)] + x(F) >= 3k + 1,

where F holds the edges that cross an odd number of these borders: H's, and those between halves.
Each bracket is at least 3 for a tour and the left side is even, so this holds however the sets lie.
Combs are the case of disjoint teeth that H halves, and blossoms are combs with teeth of two cities.

A cut is stored as one label a city: bit i says "in tooth i", and bit i + 32 "in its second half".
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gnnkit.data.records import Array
from gnnkit.tsp.branch_and_cut.support import Support, support_of
from gnnkit.tsp.kernels import count_ones, kernel, lowest_one

MAX_TEETH = 31
TEETH = (1 << MAX_TEETH) - 1
HANDLE = 1 << MAX_TEETH
SECOND_HALF = MAX_TEETH + 1
SETS = TEETH | HANDLE


@dataclass(frozen=True)
class Cuts:
    """`shifts` says how many times each city's degree equation is taken off a cut to make its row sparse."""

    labels: Array
    shifts: Array
    rhs: Array

    @classmethod
    def from_labels(cls, labels: Array, edges: Array) -> Self:
        """Cuts whose rows are sparse over `edges`."""
        graph = support_of(labels.shape[1], edges, np.ones(len(edges)))
        return cls(labels, _sparsifying_shifts(labels, graph), right_hand_sides(labels))

    def __len__(self) -> int:
        return len(self.rhs)

    def __getitem__(self, chosen: Array | slice) -> "Cuts":
        return Cuts(self.labels[chosen], self.shifts[chosen], self.rhs[chosen])

    def __add__(self, other: "Cuts") -> "Cuts":
        return Cuts(
            np.concatenate([self.labels, other.labels]),
            np.concatenate([self.shifts, other.shifts]),
            np.concatenate([self.rhs, other.rhs]),
        )

    @property
    def shifted_rhs(self) -> Array:
        return self.rhs - 2.0 * self.shifts.sum(axis=1)

    def rows(self, edges: Array) -> tuple[Array, Array, Array]:
        """The shifted coefficients as compressed rows: starts, edge numbers, values."""
        return _compress(_shifted_coefficients(self.labels, self.shifts, edges))

    def columns(self, edges: Array) -> tuple[Array, Array, Array]:
        """The edges as compressed columns, in an LP whose degree equations come before these cuts."""
        n = self.labels.shape[1]
        dense = np.zeros((len(edges), n + len(self)), np.int8)
        np.put_along_axis(dense, edges, 1, axis=1)
        dense[:, n:] = _shifted_coefficients(self.labels, self.shifts, edges).T
        return _compress(dense)


@kernel
def coefficient(first_label: int, second_label: int) -> int:
    differing = first_label ^ second_label
    halves_crossed = count_ones(first_label & second_label & (differing >> SECOND_HALF))
    in_f = (halves_crossed + (differing >> MAX_TEETH)) & 1
    return count_ones(differing & TEETH) + halves_crossed + in_f


def right_hand_sides(labels: Array) -> Array:
    """Derived from the labels alone, so that no fault in separation can make a cut that excludes a tour.

    Labels that fit neither form get 0, which always holds.
    """
    second = labels >> SECOND_HALF
    somewhere = np.bitwise_or.reduce(labels, axis=1) & SETS
    proper = somewhere & ~np.bitwise_and.reduce(labels, axis=1)
    halved = np.bitwise_or.reduce(labels & second, axis=1) & np.bitwise_or.reduce(labels & ~second, axis=1)
    teeth = (((proper & halved)[:, None] >> np.arange(MAX_TEETH)) & 1).sum(axis=1)
    is_subtour = (somewhere == HANDLE) & (proper == HANDLE)
    is_comb = (teeth % 2 == 1) & (somewhere & TEETH == proper & halved)
    return np.where(is_subtour, 2.0, np.where(is_comb, 3.0 * teeth + 1, 0.0))


@kernel
def activities(labels: Array, edges: Array, x: Array) -> Array:
    """The left side of each cut."""
    totals = np.zeros(len(labels))
    for cut in range(len(labels)):
        total = 0.0
        for edge in range(len(edges)):
            first, second = labels[cut, edges[edge, 0]], labels[cut, edges[edge, 1]]
            if first != second:
                total += coefficient(first, second) * x[edge]
        totals[cut] = total
    return totals


@kernel
def _shifted_coefficients(labels: Array, shifts: Array, edges: Array) -> Array:
    dense = np.zeros((len(labels), len(edges)), np.int8)
    for cut in range(len(labels)):
        for edge in range(len(edges)):
            a, b = edges[edge, 0], edges[edge, 1]
            dense[cut, edge] = coefficient(labels[cut, a], labels[cut, b]) - shifts[cut, a] - shifts[cut, b]
    return dense


@kernel
def _compress(dense: Array) -> tuple[Array, Array, Array]:
    starts = np.zeros(len(dense), np.int32)
    size = 0
    for row in range(len(dense)):
        starts[row] = size
        for column in range(dense.shape[1]):
            size += dense[row, column] != 0
    indices, values = np.zeros(size, np.int32), np.zeros(size)
    size = 0
    for row in range(len(dense)):
        for column in range(dense.shape[1]):
            if dense[row, column]:
                indices[size], values[size] = column, dense[row, column]
                size += 1
    return starts, indices, values


@kernel
def _sparsifying_shifts(labels: Array, graph: Support) -> Array:
    """Write each set by its inner edges if they are fewer than its border's, then improve city by city."""
    n = labels.shape[1]
    shifts = np.zeros(labels.shape, np.int8)
    values = np.zeros(len(graph.neighbour), np.int64)
    for cut in range(len(labels)):
        label, shift = labels[cut], shifts[cut]
        saving = np.zeros(SECOND_HALF, np.int64)
        for city in range(n):
            sets = label[city] & SETS
            while sets:
                bit = lowest_one(sets)
                sets &= sets - 1
                for arc in range(graph.start[city], graph.start[city + 1]):
                    saving[bit] += -1 if label[graph.neighbour[arc]] >> bit & 1 else 2
        by_inner_edges = 0
        for bit in range(SECOND_HALF):
            by_inner_edges |= (saving[bit] > 0) << bit
        for city in range(n):
            shift[city] = count_ones(label[city] & by_inner_edges)
            for arc in range(graph.start[city], graph.start[city + 1]):
                values[arc] = coefficient(label[city], label[graph.neighbour[arc]])
        for _ in range(2):
            for city in range(n):
                zeros = ones = minus_ones = 0
                for arc in range(graph.start[city], graph.start[city + 1]):
                    value = values[arc] - shift[city] - shift[graph.neighbour[arc]]
                    zeros += value == 0
                    ones += value == 1
                    minus_ones += value == -1
                if ones > zeros or minus_ones > zeros:
                    shift[city] += 1 if ones >= minus_ones else -1
    return shifts

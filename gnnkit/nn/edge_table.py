"""Edge states that are kept once for each combination of the edges' categories, not once for each edge."""

from itertools import product

import torch
from torch import Tensor

from gnnkit.graph import Graph


def combinations(sizes: tuple[int, ...]) -> Tensor:
    """The categories of each of the table's rows."""
    return torch.tensor(list(product(*map(range, sizes))))


def table_rows(g: Graph, sizes: tuple[int, ...]) -> Tensor | None:
    """Each edge's row, or None where `e` has a row for each edge."""
    return g.derived(_rows, sizes) if sizes else None


def _rows(g: Graph, sizes: tuple[int, ...]) -> Tensor:
    rows, *others = g.edge["x"].reshape(g.num_edges, len(sizes)).long().unbind(1)
    for column, size in zip(others, sizes[1:], strict=True):
        rows = rows * size + column
    return rows

"""Whether the numbers of a TU set's graphs and nodes fit together."""

from collections.abc import Collection

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data.numbers import Table
from gnnkit.data.records import Array

_MUST_RUN_ON = (
    "node numbers seem to restart in each graph, but they must run on through all the graphs: "
    "node k is row k of the graph indicator"
)


def number_graphs(
    indicator: Table, of_graphs: Collection[Table], skip_invalid: bool
) -> tuple[Array, Array, int]:
    """Each node's graph among those with nodes, those graphs' rows in `of_graphs`, and the number of rows."""
    if not len(indicator):
        raise InputError("the file is empty", path=str(indicator.member))
    given = indicator.values[:, 0]
    if given.min() < 1:
        raise indicator.error(int(given.argmin()), f"graph {given.min()}, but graphs are numbered from 1")
    rows, owner = np.unique(given - 1, return_inverse=True)
    highest = int(given.max())
    has_gaps = highest > len(rows)
    listed = max(map(len, of_graphs), default=len(rows))
    if has_gaps and listed < highest:
        empty = np.flatnonzero(rows != np.arange(len(rows)))[0]
        cause = f"graph {rows[empty] + 1} has nodes, but graph {empty + 1} has none"
        cause += f", and no file has a label for each of {highest} graphs"
        raise indicator.error(int(np.argmax(owner == empty)), cause)
    if listed > highest and not (has_gaps or skip_invalid):
        # A number as the heading looks the same, and would give each graph its neighbour's label.
        cause = (
            f"it has {listed} rows, but there are {highest} graphs. Remove any heading; or, if the last "
            "rows are of graphs without nodes, add --skip-invalid"
        )
        raise InputError(cause, path=str(max(of_graphs, key=len).member))
    return owner, rows, max(listed, highest)


def usable_edges(
    edges: Table, owner: Array, graph_rows: Array, skip_invalid: bool
) -> tuple[Array, list[str]]:
    """The rows that join two nodes of one graph, and a remark on any others."""
    outside = (edges.values < 1) | (edges.values > len(owner))
    graphs = graph_rows[owner[np.where(outside, 1, edges.values) - 1]] + 1
    is_bad = outside.any(axis=1) | (graphs[:, 0] != graphs[:, 1])
    may_restart = _may_restart(edges.values, owner)
    if not is_bad.any():
        if may_restart and (repeat := _first_repeat(edges.values)) is not None:
            raise edges.error(repeat, f"this edge comes again, and the later graphs get none: {_MUST_RUN_ON}")
        doubt = ["The later graphs have no edges. Node numbers must run on, not restart in each graph."]
        return np.arange(len(edges)), doubt if may_restart else []

    row = int(is_bad.argmax())
    cause, column = f"this edge joins graph {graphs[row, 0]} to graph {graphs[row, 1]}", None
    if outside[row].any():
        column = int(outside[row].argmax()) + 1
        cause = f"there is no node {edges.values[row, column - 1]}: nodes run from 1 to {len(owner)}"
    if may_restart:
        raise edges.error(row, f"{cause}. The {_MUST_RUN_ON}", column)
    if not skip_invalid or not edges.values.all():  # numbered from 0, the other edges would be wrong too
        raise edges.error(row, cause, column)
    remark = f"Skipped {is_bad.sum():,} of the edges. The first: {edges.error(row, cause, column)}."
    return np.flatnonzero(~is_bad), [remark]


def _may_restart(edges: Array, owner: Array) -> bool:
    """No edge names a node beyond the size of the largest graph, though whole graphs lie there."""
    sizes = np.bincount(owner)
    if not len(edges) or edges.max() > sizes.max():
        return False
    reached = np.bincount(owner[: max(edges.max(), 0)], minlength=len(sizes))
    return bool(((sizes > 1) & (reached == 0)).any())


def _first_repeat(edges: Array) -> int | None:
    _, first = np.unique(edges, axis=0, return_index=True)
    repeats = np.setdiff1d(np.arange(len(edges)), first)
    return int(repeats[0]) if len(repeats) else None

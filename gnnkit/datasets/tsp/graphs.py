"""A solved instance as a graph whose edges are labelled, and what is worth saying about many of them."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from gnnkit.data.records import Array, GraphColumns, GraphRecord
from gnnkit.data.schema import Field, Schema
from gnnkit.datasets.source import Remarks
from gnnkit.tsp import Instance, Solution

SCHEMA = Schema(
    fields=(
        Field("x", "node", "input", "float32", (2,), columns=("x", "y")),
        Field("x", "edge", "input", "float32", (1,), columns=("length",)),
        Field("y", "edge", "target", "uint8", vocabulary=(("off tour", "on tour"),)),
        Field("tour", "graph", "extra", "int32", row_per_node=True),
        Field("tour_length", "graph", "extra", "float64"),
        Field("proven", "graph", "extra", "bool"),
        Field("gap", "graph", "extra", "float64"),  # NaN for a file's own tour, which has no bound
    ),
    metric="f1",
)

_ROWS_AT_ONCE = 256
_GRAPHS_NAMED = 5


def tour_graph(instance: Instance, solution: Solution, neighbours: int) -> GraphRecord:
    """Edges go from each city to its nearest. Adding a tour edge beyond them would leak its label."""
    n, tour = len(instance), solution.tour
    src, dst = _nearest(instance, min(neighbours, n - 1))
    following = np.empty_like(tour)
    following[tour] = np.roll(tour, -1)
    return GraphRecord(
        n,
        src,
        dst,
        node={"x": instance.points},
        edge={
            "x": instance.distance(src, dst)[:, None],
            "y": (following[src] == dst) | (following[dst] == src),
        },
        graph={
            "tour": tour,
            "tour_length": np.array(solution.length),
            "proven": np.array(solution.proven),
            "gap": np.array(solution.gap),
        },
    )


def _nearest(instance: Instance, count: int) -> tuple[Array, Array]:
    """Each city's `count` nearest others, with ties going to the lower number."""
    cities = np.arange(len(instance))
    found = []
    for rows in np.split(cities[:, None], range(_ROWS_AT_ONCE, len(cities), _ROWS_AT_ONCE)):
        distances = np.where(rows == cities, np.inf, instance.distance(rows, cities))
        furthest = np.partition(distances, count - 1, axis=1)[:, count - 1, None]
        nearer, tied = distances < furthest, distances == furthest
        room = count - nearer.sum(axis=1, keepdims=True)
        found.append(np.nonzero(nearer | (tied & (tied.cumsum(axis=1) <= room)))[1])
    return cities.repeat(count), np.concatenate(found)


def describe_tours(shards: Iterable[GraphColumns], neighbours: int) -> Remarks:
    """Which tours are unproven, and how many of the tours' edges the graphs hold."""
    gaps_by_shard, edges = [], Counter[str]()
    for shard in shards:
        gaps_by_shard.append(shard.graph["gap"])
        edges.update(_count_tour_edges(shard))
    gaps = np.concatenate(gaps_by_shard)
    unproven, imported = np.flatnonzero(gaps > 0), int(np.isnan(gaps).sum())
    coverage = edges["tour_edges_in_graph"] / edges["tour_edges"] if edges["tour_edges"] else 1.0
    provenance = {"proven_tours": int((gaps == 0).sum()), **edges, "tour_edge_coverage": coverage}

    notes = []
    if len(unproven):
        named = ", ".join(map(str, unproven[:_GRAPHS_NAMED])) + (", ..." * (len(unproven) > _GRAPHS_NAMED))
        notes.append(
            f"{len(unproven)} of {len(gaps)} tours are unproven, as the solver reached max_lp_solves: "
            f"the gap to the lower bound is {100 * gaps[unproven].mean():.3g}% on average and at most "
            f"{100 * gaps[unproven].max():.3g}% (graphs {named})."
        )
        provenance |= {"unproven_tours": len(unproven), "largest_gap": float(gaps[unproven].max())}
    if imported:
        notes.append(
            f"{imported} of {len(gaps)} tours are the files' own labels, and are not proven optimal."
        )
    if coverage < 1:
        notes.append(
            f"The {neighbours}-neighbour graphs lack {edges['tour_edges'] - edges['tour_edges_in_graph']} of "
            f"{edges['tour_edges']} tour edges (coverage {np.floor(1e6 * coverage) / 1e4:g}%); "
            "F1 does not count those as misses."
        )
    return Remarks(notes=notes, provenance=provenance)


def _count_tour_edges(shard: GraphColumns) -> dict[str, int]:
    sizes, on_tour = np.diff(shard.node_offsets), shard.edge["y"] == 1
    first_node = shard.node_offsets[:-1].repeat(np.diff(shard.edge_offsets))[on_tour]
    ends = np.sort([shard.src[on_tour], shard.dst[on_tour]], axis=0) + first_node
    held = len(np.unique(ends[0] * shard.node_offsets[-1] + ends[1]))
    return {
        "tour_edges": int(np.where(sizes < 3, sizes - 1, sizes).sum()),
        "tour_edges_in_graph": held,
        "tour_edges_in_both_directions": int(on_tour.sum()) - held,
    }

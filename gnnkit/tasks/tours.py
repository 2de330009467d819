"""What edge scores are worth on TSP: a heuristic's F1 to beat, and the tours that they lead to."""

from collections.abc import Iterable
from statistics import fmean

import numpy as np
from scipy.sparse import csr_array

from gnnkit.core.progress import log
from gnnkit.data.records import Array, GraphRecord
from gnnkit.data.schema import Schema
from gnnkit.tasks.metrics import f1

# TSPLIB rounds each distance, so a stored length is only nearly the one in the plane.
_LENGTH_TOLERANCE = 0.01


def has_tours(schema: Schema) -> bool:
    needed = {("node", "x"), ("edge", "x"), ("edge", "y"), ("graph", "tour"), ("graph", "tour_length")}
    return needed <= {(field.level, field.name) for field in schema.fields}


def tour_details(graphs: Iterable[GraphRecord], on_tour: Array) -> dict[str, float]:
    """`on_tour` is the predicted probability of each edge of the graphs, in order."""
    guesses, labels, gaps, done = [], [], [], 0
    for graph in graphs:
        guesses.append(two_nearest(graph))
        labels.append(graph.edge["y"])
        gaps.append(tour_gap(graph, on_tour[done : done + len(graph.src)]))
        done += len(graph.src)
    guessed = np.concatenate(guesses)
    details = {"nearest-neighbour f1": f1(np.stack([~guessed, guessed], 1), np.concatenate(labels))}
    if np.isnan(gaps).any():
        log.warning("No tour gap: the tours' lengths are not distances in the plane between the cities.")
        return details
    return details | {"greedy tour gap, %": 100 * fmean(gaps)}


def two_nearest(graph: GraphRecord) -> Array:
    """Which edges lead from a city to one of its two nearest. Ties go to the lower number."""
    order = np.lexsort((graph.dst, graph.edge["x"].ravel(), graph.src))
    sources = graph.src[order]
    chosen = np.empty(len(order), bool)
    chosen[order] = np.arange(len(order)) - sources.searchsorted(sources) < 2
    return chosen


def tour_gap(graph: GraphRecord, on_tour: Array) -> float:
    """The greedy tour's excess over the stored one, as a fraction; NaN if the metric is not the plane's."""
    points = graph.node["x"].astype(np.float64)
    best, found = (_length(points, tour) for tour in (graph.graph["tour"], greedy_tour(graph, on_tour)))
    if not np.isclose(best, graph.graph["tour_length"], rtol=_LENGTH_TOLERANCE):
        return np.nan
    return found / best - 1 if best else 0.0


def greedy_tour(graph: GraphRecord, on_tour: Array) -> Array:
    """From city 0, take the likeliest edge to an unvisited city; with none left, go to the nearest one.

    An edge serves both ways, with the mean of the probabilities that it has.
    """
    count, points = graph.num_nodes, graph.node["x"]
    ends = np.concatenate([graph.src, graph.dst]), np.concatenate([graph.dst, graph.src])
    sums, copies = (
        csr_array((np.tile(each, 2), ends), shape=(count, count)) for each in (on_tour, np.ones(len(on_tour)))
    )
    chances, tour, is_open = sums.data / copies.data, [0], np.arange(count) > 0
    for _ in range(count - 1):
        edges = slice(*sums.indptr[tour[-1] : tour[-1] + 2])
        cities = sums.indices[edges]
        if is_open[cities].any():
            city = cities[np.where(is_open[cities], chances[edges], -1).argmax()]
        else:
            city = np.where(is_open, np.square(points - points[tour[-1]]).sum(1), np.inf).argmin()
        tour.append(int(city))
        is_open[city] = False
    return np.array(tour)


def _length(points: Array, tour: Array) -> float:
    return float(np.linalg.norm(points[tour] - points[np.roll(tour, 1)], axis=1).sum())

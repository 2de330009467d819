"""Drawing one graph as its kind should look."""

from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order
from scipy.spatial import KDTree

from gnnkit.core.errors import InputError
from gnnkit.core.files import replacing
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import Array, GraphRecord
from gnnkit.data.schema import MISSING_CLASS, Field, Schema

FORMATS = ("png", "svg", "pdf")

_MOST_NODES = 400
_MOST_LABELLED_NODES = 60
_DENSE_DEGREE = 10
_PICTURE_SIDE = 400
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
_GREY = "#8a8f98"


def plot_graph(dataset: Dataset, index: int, path: Path) -> None:
    kind = path.suffix.lower().lstrip(".")
    if kind not in FORMATS:
        raise InputError(f"a plot's name must end in one of .{', .'.join(FORMATS)}", path=path)
    figure = draw_graph(dataset.graph(index), dataset.schema, f"{dataset.name}, graph {index}")
    with replacing(path) as temporary:
        figure.savefig(temporary, format=kind, dpi=130)


def draw_graph(record: GraphRecord, schema: Schema, title: str) -> Figure:
    figure = Figure(figsize=(7, 7), layout="constrained")
    axes = figure.add_subplot(aspect="equal")
    axes.set_axis_off()
    details = [
        f"{record.num_nodes} nodes",
        f"{len(record.src)} directed edges",
        *_graph_targets(record, schema),
    ]
    x = next((field for field in schema.at("node") if field.name == "x"), None)
    if "tour" in record.graph:
        details += _draw_tour(axes, record, x)
    elif x and x.columns and x.columns[-2:] == ("row", "column") and x.width in (3, 5):
        _draw_superpixels(axes, record)
    else:
        details += _draw_network(axes, record, schema)
    axes.set_title(f"{title}\n{', '.join(details)}", fontsize=10, parse_math=False)
    axes.autoscale_view()
    return figure


def _graph_targets(record: GraphRecord, schema: Schema) -> list[str]:
    described = []
    for field in schema.at("graph", "target"):
        for column, value in enumerate(np.ravel(record.graph[field.name])[:3]):
            name = field.columns[column] if field.columns else field.name
            described.append(
                f"{name} = {_category(field, value, column) if field.vocabulary else f'{value:.4g}'}"
            )
    return described


def _category(field: Field, value: int, column: int = 0) -> str:
    assert field.vocabulary is not None
    return "missing" if value == MISSING_CLASS else field.vocabulary[column][value]


def _lines(axes: Axes, places: Array, src: Array, dst: Array, **style: Any) -> None:
    segments = np.stack([places[src], places[dst]], axis=1)
    axes.add_collection(LineCollection(list(segments), zorder=1, **style))


def _draw_tour(axes: Axes, record: GraphRecord, x: Field | None) -> list[str]:
    tour = record.graph["tour"]
    places = record.node["x"] if x and x.shape == (2,) else _circle(len(tour))[np.argsort(tour)]
    _lines(axes, places, record.src, record.dst, color=_GREY, linewidth=0.2, alpha=0.15)
    _lines(axes, places, tour, np.roll(tour, -1), color="#d62728", linewidth=1.6)
    axes.scatter(places[:, 0], places[:, 1], s=12, color="black", zorder=2)
    length = record.graph.get("tour_length")
    return [] if length is None else [f"tour length {float(length):.6g}"]


def _draw_superpixels(axes: Axes, record: GraphRecord) -> None:
    x = record.node["x"]
    colours = np.broadcast_to(x[:, :-2], (len(x), 3)).clip(0, 1)
    places = x[:, [-1, -2]]
    # Only the centres are stored, so each point of the picture takes the colour of the nearest.
    width, height = places.max(axis=0) + places.min(axis=0) + 1e-3
    grid = np.meshgrid(np.linspace(0, width, _PICTURE_SIDE), np.linspace(0, height, _PICTURE_SIDE))
    _, nearest = KDTree(places).query(np.stack(grid, axis=-1))
    axes.imshow(colours[nearest], extent=(0, width, height, 0), zorder=0)
    _lines(axes, places, record.src, record.dst, color=_GREY, linewidth=0.5, alpha=0.6)
    axes.scatter(places[:, 0], places[:, 1], s=40, c=colours, edgecolors=_GREY, linewidths=0.8, zorder=2)


def _draw_network(axes: Axes, record: GraphRecord, schema: Schema) -> list[str]:
    shown = _shown_nodes(record)
    position = np.full(record.num_nodes, -1)
    position[shown] = np.arange(len(shown))
    inside = (position[record.src] >= 0) & (position[record.dst] >= 0)
    src, dst = position[record.src[inside]], position[record.dst[inside]]

    named = [field for role in ("target", "input") for field in schema.at("node", role) if field.vocabulary]
    field = named[0] if named else None
    kinds = (
        record.node[field.name].reshape(record.num_nodes, -1)[shown, 0]
        if field
        else np.zeros(len(shown), int)
    )
    is_dense = len(src) > _DENSE_DEGREE * len(shown)
    by_block = is_dense and field is not None and field.role == "target"
    places = _blocks_apart(kinds) if by_block else _spread_out(len(shown), src, dst)

    present = np.unique(kinds)
    palette = colormaps["tab10" if len(present) <= 10 else "tab20"]
    colours = palette(np.searchsorted(present, kinds) % palette.N)
    edge_colours = np.where(
        (by_block & (kinds[src] == kinds[dst]))[:, None], colours[src], (0.5, 0.5, 0.5, 1)
    )
    widths = 0.3 if is_dense else _edge_widths(record, schema)[inside]
    _lines(axes, places, src, dst, colors=edge_colours, linewidths=widths, alpha=0.25 if is_dense else 0.8)
    is_small = len(shown) <= _MOST_LABELLED_NODES
    axes.scatter(
        places[:, 0],
        places[:, 1],
        s=260 if is_small else 45,
        c=colours,
        edgecolors="white",
        linewidths=0.6,
        zorder=2,
    )
    if field and len(present) <= palette.N:
        _legend(axes, field, present, [palette(number) for number in range(len(present))])
    if is_small:
        for node, (across, up) in zip(shown, places, strict=True):
            axes.text(across, up, str(node), ha="center", va="center_baseline", fontsize=7, color="white")
    return (
        [] if len(shown) == record.num_nodes else [f"showing the {len(shown)} nodes nearest node {shown[0]}"]
    )


def _edge_widths(record: GraphRecord, schema: Schema) -> Array:
    """Double and triple bonds are drawn thicker."""
    for field in schema.at("edge", "input"):
        if field.vocabulary:
            widths = np.array(
                [{"double": 3.0, "triple": 5.0}.get(name.lower(), 1.0) for name in field.vocabulary[0]]
            )
            return widths[record.edge[field.name].reshape(len(record.src), field.width)[:, 0]]
    return np.ones(len(record.src))


def _legend(axes: Axes, field: Field, present: Array, colours: list[Any]) -> None:
    marks = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours]
    legend = axes.legend(marks, ["-"] * len(marks), loc="upper center", bbox_to_anchor=(0.5, 0), ncols=7)
    legend.set_frame_on(False)
    for text, value in zip(legend.get_texts(), present, strict=True):
        text.set(text=_category(field, value), parse_math=False, fontsize=9)


def _shown_nodes(record: GraphRecord) -> Array:
    """All of them; of a large graph, those nearest its best-connected node."""
    if record.num_nodes <= _MOST_NODES or not len(record.src):
        return np.arange(min(record.num_nodes, _MOST_NODES))
    shape = (record.num_nodes, record.num_nodes)
    adjacency = csr_array((np.ones(len(record.src)), (record.src, record.dst)), shape=shape)
    hub = np.bincount(record.dst).argmax()
    return breadth_first_order(adjacency, hub, directed=False, return_predecessors=False)[:_MOST_NODES]


def _spread_out(size: int, src: Array, dst: Array) -> Array:
    graph = nx.empty_graph(size)
    graph.add_edges_from(zip(src.tolist(), dst.tolist(), strict=True))
    is_simple = 2 < size <= 150 and nx.is_connected(graph)
    layout = nx.kamada_kawai_layout(graph) if is_simple else nx.spring_layout(graph, seed=0, iterations=100)
    return np.array([layout[node] for node in range(size)])


def _circle(count: int) -> Array:
    angles = 2 * np.pi * np.arange(count) / count
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def _blocks_apart(kinds: Array) -> Array:
    """Each class as a disc of its own. Forces would draw a dense block model as one ball."""
    present, counts = np.unique(kinds, return_counts=True)
    reach = 1.25 * np.sqrt(counts.max()) / np.sin(np.pi / max(len(present), 2))
    places = np.empty((len(kinds), 2))
    for value, count, centre in zip(present, counts, reach * _circle(len(present)), strict=True):
        turns = np.arange(count) + 0.5
        spiral = np.sqrt(turns) * np.array([np.cos(turns * _GOLDEN_ANGLE), np.sin(turns * _GOLDEN_ANGLE)])
        places[kinds == value] = centre + spiral.T
    return places

"""A small graph with communities, as a user's tables."""

from pathlib import Path

import networkx as nx
import numpy as np

import gnnkit

GRAPH = nx.empty_graph(48)
GRAPH.add_edges_from(sorted(nx.planted_partition_graph(4, 12, 0.6, 0.03, seed=0).edges))


def write_tables(folder="tables", rows=None, *, with_split=False):
    """`rows` are (source, destination, part). Node 7 is named n7."""
    rng, folder = np.random.default_rng(0), Path(folder)
    folder.mkdir(exist_ok=True)
    nodes = [f"n{node},{node // 12 + rng.normal():.3f},{rng.normal():.3f}" for node in GRAPH]
    (folder / "nodes.csv").write_text("\n".join(["node_id,a,b", *nodes, ""]))
    rows = [(a, b, "") for a, b in GRAPH.edges] if rows is None else rows
    edges = [f"n{a},n{b},{'xy'[(a + b) % 2]}" + f",{part}" * with_split for a, b, part in rows]
    (folder / "edges.csv").write_text("\n".join(["src_id,dst_id,kind" + ",split" * with_split, *edges, ""]))
    return folder


def linked(name="net", rows=None, seed=None, **settings):
    folder = write_tables(rows=rows, with_split=rows is not None)
    settings = {"task": "link", "directed": False} | settings
    return gnnkit.generate("tables", source=folder, alias=name, settings=settings, seed=seed)


def pairs(array):
    return {(min(a, b), max(a, b)) for a, b in np.reshape(array, (-1, 2)).tolist()}


def edges_of(g):
    return pairs(np.stack([g.src, g.dst], axis=1))


def training_graph(dataset):
    graph = nx.empty_graph(dataset.manifest.nodes)
    graph.add_edges_from(dataset.split().train.tolist())
    return graph

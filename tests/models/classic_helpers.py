"""Small graphs and slow, plain writings for the tests of GraphSNN and the classic models."""

import dataclasses

import networkx as nx
import numpy as np
import torch

from gnnkit.data.records import GraphColumns
from gnnkit.features import overlap
from gnnkit.graph import Graph


def batch_of(graphs):
    """A batch of networkx graphs, with both directions of each undirected edge."""
    joined = nx.disjoint_union_all(graphs).to_directed()
    src, dst = np.array(joined.edges, np.int64).reshape(-1, 2).T
    return Graph.from_edges(src.copy(), dst.copy(), [len(each) for each in graphs])


def undirected_batch(seed):
    """Graphs with triangles, an isolated node, and a graph of one node."""
    graphs = [nx.gnp_random_graph(size, 0.55, seed=seed + size) for size in (9, 6, 1, 7)]
    graphs[1].add_node(6)
    return batch_of(graphs)


def columns_of(g):
    first = g.node_ptr[g.graph_of_edge]
    src, dst = ((ends - first).int().numpy() for ends in (g.src, g.dst))
    return GraphColumns(g.node_ptr.numpy(), g.in_ptr[g.node_ptr].numpy(), src, dst)


def with_overlap(g):
    counts = torch.from_numpy(overlap.compute(columns_of(g))).float()
    return dataclasses.replace(g, edge={**g.edge, "overlap": counts})


def overlap_by_sets(g):
    edges = list(zip(g.src.tolist(), g.dst.tolist(), strict=True))
    simple = nx.Graph([(u, v) for u, v in edges if u != v])
    shared = [
        simple.subgraph({u, *simple[u]} & {v, *simple[v]}) if u != v else nx.path_graph(2) for u, v in edges
    ]
    return [[len(each), each.number_of_edges()] for each in shared]


def adjacency(g, dtype=torch.float64):
    """Row i counts the edges into i."""
    dense = torch.zeros(g.num_nodes, g.num_nodes, dtype=dtype)
    return dense.index_put((g.dst, g.src), torch.ones((), dtype=dtype), accumulate=True)


def randomised(module):
    """With every parameter moved off its start, where a zero or a one could hide a fault."""
    torch.manual_seed(0)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return module


def assert_same_with_gradients(ours, theirs, leaves):
    weights, tolerance = torch.randn_like(ours), 1e-9 if ours.dtype == torch.float64 else 3e-4
    results = [[out, *torch.autograd.grad(out, leaves, weights, retain_graph=True)] for out in (ours, theirs)]
    torch.testing.assert_close(*results, rtol=tolerance, atol=tolerance)

"""Small graphs for tests."""

import dataclasses

import numpy as np
import torch

from gnnkit.graph import Graph


def awkward_batch(seed, graphs=4, largest=12, backend="auto"):
    """Random one-way edges, with a hub, a loop, a doubled edge, isolated nodes and a graph of one node."""
    rng = np.random.default_rng(seed)
    sizes = [*rng.integers(3, largest + 1, graphs - 1).tolist(), 1]
    rng.shuffle(sizes)
    src, dst, first = [], [], 0
    for size in sizes:
        adjacency = rng.random((size, size)) < rng.uniform(0.1, 0.5)
        adjacency[:, 0] = True
        adjacency[:, -1] = False
        sources, destinations = np.nonzero(adjacency)
        src += (first + sources).tolist()
        dst += (first + destinations).tolist()
        first += size
    return Graph.from_edges(src + src[:1], dst + dst[:1], sizes, backend=backend)


def on_backend(g, backend):
    return dataclasses.replace(g, backend=backend)


def values_and_gradients(function, *inputs):
    """The output, and the gradient of a fixed random sum of it for every floating input."""
    leaves = [
        each.clone().requires_grad_() if torch.is_tensor(each) and each.is_floating_point() else each
        for each in inputs
    ]
    out = function(*leaves)
    weights = torch.randn(out.shape, generator=torch.Generator().manual_seed(0)).to(out.dtype)
    learned = [each for each in leaves if torch.is_tensor(each) and each.requires_grad]
    return [out.detach(), *torch.autograd.grad(out, learned, weights, materialize_grads=True)]

"""Compares the kernels, in float32 on their device, with the reference in float64 on the CPU."""

import os

import numpy as np
import torch
from hypothesis import settings
from hypothesis import strategies as st

from gnnkit.graph import Graph
from tests.graphs import awkward_batch, on_backend
from tests.ops.triton.cases import moved

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = torch.device("cpu" if INTERPRETED else "cuda")
SIDES = ("auto", DEVICE, torch.float32), ("torch", "cpu", torch.float64)

some_examples = settings(max_examples=6 if INTERPRETED else 25)
seeds = st.integers(0, 2**31)
widths = st.sampled_from([3, 1, 32, 33])


def batch(seed):
    """An awkward batch with empty graphs in it, and a node with more edges than a tile holds."""
    torch.manual_seed(seed)
    g, rng = awkward_batch(seed, graphs=3, largest=4 if INTERPRETED else 60), np.random.default_rng(seed)
    hub = g.num_nodes
    src = [*g.src.tolist(), *(hub + rng.integers(0, 2, 37)).tolist()]
    return Graph.from_edges(src, g.dst.tolist() + [hub] * 37, [0, *g.node_counts.tolist(), 0, 2, 0])


def eighths(rows, width, ties):
    """Sums of these are exact, so float32 and float64 agree on which messages tie."""
    limit = 1 if ties else 40
    return torch.randint(-limit, limit + 1, (rows, width)) / 8


def results(function, inputs):
    """The output, and the gradient of a fixed random sum of it for every floating input."""
    floating = [each for each in inputs if torch.is_tensor(each) and each.is_floating_point()]
    for each in floating:
        each.requires_grad_()
    out = function(*inputs)
    # Drawn transposed, so that the gradient which reaches the kernels is strided.
    weights = torch.randn(out.shape[::-1], generator=torch.Generator().manual_seed(0)).to(out)
    weights = weights.permute([*reversed(range(out.dim()))])
    return [out.detach(), *torch.autograd.grad(out, floating, weights, materialize_grads=True)]


def assert_close(ours, theirs, tolerance=1e-4):
    options = {"check_dtype": False, "check_device": False}
    torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance, **options)


def assert_backends_agree(g, function, *inputs):
    found = []
    for backend, device, dtype in SIDES:
        copies = [moved(each.detach() if torch.is_tensor(each) else each, device, dtype) for each in inputs]
        found.append(results(function, [moved(on_backend(g, backend), device), *copies]))
    assert_close(*found)

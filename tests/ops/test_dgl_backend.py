import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from gnnkit import ops
from gnnkit.graph import Graph
from tests.graphs import awkward_batch, on_backend, values_and_gradients

pytest.importorskip("dgl")

OPERATIONS = {
    "propagate": lambda g, h, e: ops.propagate(g, h, reduce="mean", src_scale=h[:, 0]),
    "weighted": lambda g, h, e: ops.propagate(g, h, weight=e[:, :2]),
    "aggregate": lambda g, h, e: ops.aggregate(g, h, ops.REDUCTIONS, at_dst=h, at_edge=e),
    "softmax": lambda g, h, e: ops.edge_softmax(g, e),
    "attend": lambda g, h, e: ops.attend(g, h, h[:, :2], h[:, 2:]),
    "gated": lambda g, h, e: torch.cat(ops.gated_mean(g, h, h.sin(), h.cos(), e)),
    "pool": lambda g, h, e: torch.cat([ops.pool(g, h, each) for each in ("sum", "mean", "max")]),
}


@pytest.mark.parametrize("name", OPERATIONS)
@settings(max_examples=8)
@given(seed=st.integers(0, 2**31), ties=st.booleans(), edgeless=st.booleans())
def test_dgl_agrees_with_the_reference(name, seed, ties, edgeless):
    torch.manual_seed(seed)
    g = Graph.from_edges([], [], [2, 1]) if edgeless else awkward_batch(seed)
    inputs = [torch.randn(rows, 4, dtype=torch.float64) for rows in (g.num_nodes, g.num_edges)]
    inputs = [each.round() for each in inputs] if ties else inputs
    by_dgl, plain = (
        values_and_gradients(lambda h, e, b=backend: OPERATIONS[name](on_backend(g, b), h, e), *inputs)
        for backend in ("dgl", "torch")
    )
    torch.testing.assert_close(by_dgl, plain)

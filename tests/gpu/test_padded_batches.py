"""A padded batch is the plain batch, followed by harmless graphs."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gnnkit.batching.padded import Padder, Size
from gnnkit.batching.whole import Resident
from gnnkit.data.columns import offsets_of
from gnnkit.data.records import GraphColumns
from gnnkit.data.schema import MISSING_CLASS, Field, Schema, numbered
from gnnkit.ops import ranges
from gnnkit.training.engines.captured import padder_for
from gnnkit.training.engines.eager import make_engine
from tests.gpu.setups import CAPTURED, set_up
from tests.models.toys import suited, toy

SCHEMA = Schema(
    (
        Field("x", "node", "input", "float32", (2,)),
        Field("x", "edge", "input", "int64", vocabulary=numbered(5)),
        Field("x", "graph", "input", "float32"),
        Field("y", "node", "target", "int64", vocabulary=numbered(3)),
        Field("y", "edge", "target", "float32"),
        Field("y", "graph", "target", "float32", (2,)),
    )
)


def random_store(shapes, device):
    rng, (nodes, edges) = np.random.default_rng(0), np.array(shapes).T
    src = np.concatenate([rng.integers(0, n, e) for n, e in shapes]).astype(np.int32)
    dst = np.concatenate([np.sort(rng.integers(0, n, e)) for n, e in shapes]).astype(np.int32)
    node = {"x": rng.random((nodes.sum(), 2)), "y": rng.integers(0, 3, nodes.sum())}
    edge = {"x": rng.integers(0, 5, edges.sum()), "y": rng.random(edges.sum())}
    graph = {"x": rng.random(len(shapes)), "y": rng.random((len(shapes), 2))}
    columns = GraphColumns(offsets_of(nodes), offsets_of(edges), src, dst, node, edge, graph)
    return Resident(columns, SCHEMA, device, "torch")


@given(
    st.lists(st.tuples(st.integers(1, 30), st.integers(0, 80)), min_size=1, max_size=40),
    st.integers(1, 20),
    st.booleans(),
)
def test_padding_follows_the_real_graphs_and_is_spread_evenly(device, shapes, batch_size, edgeless):
    store = random_store([(nodes, 0 if edgeless else edges) for nodes, edges in shapes], device)
    order = np.random.default_rng(0).permutation(len(shapes))
    batches = np.split(order, range(batch_size, len(order), batch_size))
    padder = Padder(store, batch_size, batches)
    assert 1 <= len(padder.sizes) <= 3
    for planned, members in zip(padder.plan(batches), batches, strict=True):
        padded, plain = padder.assemble(planned.row, planned.size), store.gather(members)
        g, real = padded.graph, plain.graph
        assert (g.num_nodes, g.num_edges, g.num_graphs) == (*planned.size, padder.graphs)
        assert (g.node_ptr[0], g.node_ptr[-1], g.in_ptr[-1]) == (0, *planned.size)
        for name in ("src", "in_ptr", "node_ptr"):
            assert torch.equal(getattr(g, name)[: len(getattr(real, name))], getattr(real, name))
        for level, count in planned.real_rows.items():
            inputs, mask, targets = getattr(g, level)["x"], getattr(g, f"{level}_mask"), padded.targets[level]
            assert mask.tolist() == [row < count for row in range(len(inputs))]
            assert torch.equal(inputs[:count], getattr(real, level)["x"]) and inputs.isfinite().all()
            assert torch.equal(targets[:count], plain.targets[level])
            assert (targets[count:] == MISSING_CLASS if level == "node" else targets[count:].isnan()).all()
        assert torch.equal(g.src[real.num_edges :], g.dst[real.num_edges :])
        degrees, sizes = g.in_degree[real.num_nodes :], g.node_counts[real.num_graphs :]
        assert (
            degrees.max() - degrees.min() <= 1 and degrees.max() <= len(store.src) / len(store.in_degree) + 1
        )
        assert sizes.max() - sizes.min() <= 1 <= sizes.min()


def test_a_batch_takes_the_smallest_size_that_holds_it(device):
    store = random_store([(10, 16), (15, 16), (16, 16), (10, 17), (10, 33), (31, 2)], device)
    batches = list(np.arange(6)[:, None])
    padder = Padder(store, 1, batches)
    padder.sizes = small, large = [Size(16, 16), Size(32, 32)]
    # The third leaves no node for the padding, and the last too few for its loops.
    assert [each.size for each in padder.plan(batches)] == [small, small, large, large, None, None]


@pytest.mark.parametrize("form", CAPTURED)
def test_a_padded_step_runs_on_the_meta_device(form):
    """That device has no values to read, and refuses to meet another device."""
    run = set_up(form, suited(form), torch.device("meta"))
    padder, network = padder_for(run.train), run.model.network
    planned = padder.plan(run.train.members(0))[0]
    batch = padder.assemble(planned.row, planned.size)
    run.model.task.loss(network(batch.graph).levels, batch.targets).backward()
    assert next(network.parameters()).grad.is_meta


def test_an_eager_epoch_off_the_cpu_makes_one_copy(monkeypatch):
    run, real, copies = set_up("gcn", toy(), torch.device("meta")), ranges.upload, []
    monkeypatch.setattr(ranges, "upload", lambda *arguments: copies.append(1) or real(*arguments))
    batches = list(make_engine(run.model, run.train).batches(run.train, 0))
    assert [batch.graph.num_graphs for batch in batches] == [4, 4, 1] and len(copies) == 1

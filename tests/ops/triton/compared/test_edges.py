"""The kernels along edges and over graphs against the reference, in values and gradients."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gnnkit import ops
from gnnkit.graph import Graph
from gnnkit.ops import reference
from gnnkit.ops.triton.reductions import FUSED
from gnnkit.ops.triton.segments import reverse
from gnnkit.ops.triton.tables import sum_by_row
from tests.ops.triton.cases import moved
from tests.ops.triton.compared.agreement import (
    DEVICE,
    assert_backends_agree,
    assert_close,
    batch,
    eighths,
    seeds,
    some_examples,
    widths,
)

reduction_lists = st.permutations(FUSED).flatmap(lambda names: st.sampled_from([names, names[:2]]))


@some_examples
@given(seeds, widths, st.sampled_from(["sum", "mean"]))
def test_propagate(seed, width, reduce):
    g = batch(seed)
    assert_backends_agree(g, lambda g, h: ops.propagate(g, h, reduce=reduce), torch.randn(g.num_nodes, width))


@pytest.mark.parametrize("learned", [False, True])
@pytest.mark.parametrize(("heads", "head_width"), [(1, 35), (3, 13), (5, 1)])
def test_propagate_with_weights_and_scales(heads, head_width, learned):
    def weighted(g, h, weight, *scales):
        src_scale, dst_scale = (each if learned else each.detach() for each in scales)
        return ops.propagate(g, h, weight=weight, src_scale=src_scale, dst_scale=dst_scale)

    g = batch(heads)
    h, weight = torch.randn(g.num_nodes, heads * head_width), torch.randn(heads, g.num_edges).T
    assert_backends_agree(g, weighted, h, weight, *torch.rand(g.num_nodes, 2).T)


def test_propagate_is_the_product_with_the_adjacency_matrix():
    g = batch(0)
    weight, h = torch.randn(g.num_edges), torch.randn(g.num_nodes, 3)
    dense = torch.zeros(g.num_nodes, g.num_nodes).index_put((g.dst, g.src), weight, accumulate=True)
    there = moved(g, DEVICE)
    assert_close(ops.propagate(there, h.to(DEVICE), weight=weight.to(DEVICE)), dense @ h)
    ptr, dst, edge = (each.tolist() for each in reverse(there))
    assert edge == sorted(range(g.num_edges), key=g.src.tolist().__getitem__)
    assert dst == g.dst[edge].tolist() and ptr == [0, *g.out_degree.cumsum(0).tolist()]


@some_examples
@given(seeds, widths, reduction_lists, st.booleans())
def test_aggregate_with_an_edge_table(seed, width, reductions, ties):
    g = batch(seed)
    assert_backends_agree(
        g,
        lambda g, a, b, e, rows: ops.aggregate(g, a, reductions, at_dst=b, at_edge=e, edge_rows=rows),
        *(eighths(count, width, ties) for count in (g.num_nodes, g.num_nodes, 4)),
        torch.randint(3, (g.num_edges,)),
    )


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("terms", ["src", "edge", "src edge", "dst edge"])
def test_aggregate_with_other_terms(terms, ties):
    g = batch(1)
    counts = {"src": g.num_nodes, "dst": g.num_nodes, "edge": g.num_edges}
    assert_backends_agree(
        g,
        lambda g, a, b, e: ops.aggregate(g, a, FUSED, at_dst=b, at_edge=e),
        *(eighths(count, 5, ties) if term in terms else None for term, count in counts.items()),
    )


@pytest.mark.parametrize(("edges", "table_rows"), [(300, 3), (300, 129), (0, 3)])
def test_a_table_gets_the_sum_over_the_edges_that_take_each_row(edges, table_rows):
    torch.manual_seed(0)
    values, rows = torch.randn(edges, 33), torch.randint(table_rows, (edges,), dtype=torch.int32)
    takes = rows == torch.arange(table_rows)[:, None]
    assert_close(sum_by_row(values.to(DEVICE), rows.to(DEVICE), table_rows), takes.float() @ values)


def test_std_does_not_cancel_on_large_messages():
    g = batch(0)
    assert_backends_agree(g, lambda g, h: ops.aggregate(g, h, ["std"]), 300 + eighths(g.num_nodes, 4, True))


def test_a_nan_message_shows():
    g = moved(Graph.from_edges([0, 1, 2], [3, 3, 3], 4), DEVICE)
    found = ops.aggregate(g, torch.tensor([[1.0], [torch.nan], [2.0], [0.0]], device=DEVICE), FUSED)
    assert found[3].isnan().all() and not found[:3].any()


@pytest.mark.parametrize("row", [-1, 2])
def test_a_row_that_the_table_lacks_gives_nan(row):
    g, table = moved(Graph.from_edges([0, 1], [1, 0], 2), DEVICE), torch.ones(2, 3, device=DEVICE)
    rows = torch.tensor([1, row], device=DEVICE)
    found = ops.aggregate(g, None, FUSED, at_edge=table, edge_rows=rows)
    assert found[0].isfinite().all() and found[1].isnan().all()
    with pytest.raises(IndexError, match="a vector of integers"):
        ops.aggregate(g, None, FUSED, at_edge=table, edge_rows=rows[:, None])


@some_examples
@given(seeds, st.sampled_from([1, 3]), st.sampled_from([2, 1, 9]), st.sampled_from([1, 30]))
def test_attend(seed, head_width, heads, spread):
    def attend(g, h, scores):
        return ops.attend(g, h, *scores.chunk(2, dim=1), 0.25)

    g = batch(seed)
    scores = eighths(g.num_nodes, 2 * heads, ties=False) * spread
    assert_backends_agree(g, attend, torch.randn(g.num_nodes, head_width * heads), scores)


@pytest.mark.parametrize("shape", [(), (9,), (2, 3)])
def test_edge_softmax(shape):
    g = batch(len(shape))
    assert_backends_agree(g, ops.edge_softmax, 200 + 3 * torch.randn(g.num_edges, *shape))


@some_examples
@given(seeds, widths)
def test_gated_mean(seed, width):
    g = batch(seed)
    inputs = *torch.randn(3, g.num_nodes, width), torch.randn(g.num_edges, width)
    assert_backends_agree(g, lambda g, *terms: torch.cat(ops.gated_mean(g, *terms)), *inputs)


@pytest.mark.parametrize("used", [0, 1], ids=["the mean", "the scores"])
def test_gated_mean_with_one_result_used_and_gates_shut_or_open(used):
    g = batch(used)
    inputs = *torch.randn(3, g.num_nodes, 4), 60 * torch.randn(g.num_edges, 4)
    assert_backends_agree(g, lambda g, *terms: ops.gated_mean(g, *terms)[used], *inputs)


@pytest.mark.parametrize("gather", [ops.gather_src, ops.gather_dst])
@pytest.mark.parametrize("shape", [(), (33,), (2, 3)])
def test_gather(gather, shape):
    g = batch(len(shape))
    assert_backends_agree(g, gather, torch.randn(g.num_nodes, *shape))


@some_examples
@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
@given(seeds, widths, st.booleans())
def test_pool(reduce, seed, width, ties):
    torch.manual_seed(seed)
    g = Graph.from_edges([], [], [3, 0, 1, int(torch.randint(14, 40, ())), 0])
    assert_backends_agree(g, lambda g, h: ops.pool(g, h, reduce), eighths(g.num_nodes, width, ties))


def test_max_pooling_passes_over_nodes_at_minus_infinity():
    h = torch.tensor([1.0, -torch.inf, 1.0, -torch.inf, -2.0])
    assert_backends_agree(Graph.from_edges([], [], [3, 2]), lambda g, h: ops.pool(g, h, "max"), h)


def everything(g, h, on_edges):
    parts = [
        ops.propagate(g, h, weight=ops.edge_softmax(g, on_edges)),
        ops.aggregate(g, h, FUSED, at_dst=h, at_edge=on_edges),
        ops.attend(g, h, h, h),
        *ops.gated_mean(g, h, h, h, on_edges),
        ops.gather_src(g, h) * ops.gather_dst(g, h),
        ops.pool(g, h, "mean"),
        ops.pool(g, h, "max"),
    ]
    # A plain sum sends back gradients that are one value, expanded.
    return sum(each.sum() for each in parts)


@pytest.mark.parametrize(
    "g",
    [Graph.from_edges([], [], [0]), Graph.from_edges([], [], [2]), Graph.from_edges([0, 1, 2], [1, 2, 2], 3)],
    ids=["no nodes", "no edges", "three edges"],
)
def test_expanded_gradients_and_empty_grids(g):
    torch.manual_seed(0)
    assert_backends_agree(g, everything, torch.randn(g.num_nodes, 2), torch.randn(g.num_edges, 2))


def test_what_the_kernels_do_not_cover_goes_to_the_reference(launches):
    g = moved(batch(0), DEVICE)
    h, on_edges = torch.randn(g.num_nodes, 4, device=DEVICE), torch.randn(g.num_edges, 4, device=DEVICE)
    narrow = on_edges.bfloat16()
    assert_close(ops.gated_mean(g, h, h, h, narrow), reference.gated_mean(g, h, h, h, narrow))
    assert_close(ops.attend(g, h, h, h.bfloat16()), reference.attend(g, h, h, h.bfloat16(), 0.2))
    assert_close(
        ops.aggregate(g, h, ["max"], at_edge=narrow), reference.aggregate(g, ("max",), h, None, narrow, None)
    )
    assert not launches
    with torch.autocast(DEVICE.type, torch.bfloat16):
        assert_close(ops.gated_mean(g, h, h, h, on_edges), reference.gated_mean(g, h, h, h, on_edges))

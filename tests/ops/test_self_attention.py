from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from gnnkit import Graph, ops
from tests.graphs import values_and_gradients
from tests.ops.comparing import seeds


def dense(sizes, heads, terms, factors=1):
    """Every pair of the batch, in float64, with the pairs of two graphs masked."""
    queries, keys, values = terms.double().unflatten(1, (3, heads, -1)).permute(1, 2, 0, 3)
    owner = torch.repeat_interleave(torch.tensor(sizes))
    scores = (queries @ keys.mT / keys.shape[2] ** 0.5).masked_fill(owner[:, None] != owner, -torch.inf)
    return (scores.softmax(2) * factors @ values).transpose(0, 1).flatten(1).float()


@pytest.mark.parametrize("backend", ["auto", "torch"])
@settings(max_examples=25)
@given(
    seeds,
    st.lists(st.sampled_from([0, 1, 3, 16, 17, 33, 70]), min_size=1, max_size=4).filter(any),
    st.sampled_from([1, 3]),
    st.sampled_from([1, 5, 16, 19]),
    st.sampled_from([1, 6]),
)
def test_it_is_the_dense_formula(backend, seed, sizes, heads, width, size):
    torch.manual_seed(seed)
    g, terms = (
        Graph.from_edges([], [], sizes, backend=backend),
        size * torch.randn(sum(sizes), 3 * heads * width),
    )
    ours = values_and_gradients(lambda each: ops.self_attention(g, each, heads), terms)
    theirs = values_and_gradients(partial(dense, sizes, heads), terms)
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=2e-5 * size**3)


def test_dropout_takes_its_share_of_the_weights_and_backward_sees_the_same_mask(threads):
    sizes, heads, nodes, rate = [37, 5], 2, 42, 0.3
    g = Graph.from_edges([], [], sizes)

    def attended(terms):
        torch.manual_seed(0)
        return ops.self_attention(g, terms, heads, rate)

    # With equal scores and one-hot values, the result is the weights themselves.
    probe = torch.cat([torch.zeros(nodes, 2 * heads * nodes), *[torch.eye(nodes)] * heads], 1)
    kept = attended(probe).unflatten(1, (heads, nodes)).transpose(0, 1) > 0
    assert stats.binomtest(int(kept.sum()), heads * (37**2 + 5**2), 1 - rate).pvalue > 1e-4
    assert len(kept[:, :37].flatten(0, 1).unique(dim=0)) == heads * 37
    terms = torch.randn(nodes, 3 * heads * 7)
    theirs = values_and_gradients(lambda each: dense(sizes, heads, each, kept / (1 - rate)), terms)
    torch.testing.assert_close(values_and_gradients(attended, terms), theirs, rtol=1e-4, atol=1e-5)


def test_terms_that_do_not_split_into_heads_are_refused():
    with pytest.raises(ValueError, match="3 x 2 heads"):
        ops.self_attention(Graph.from_edges([], [], 2), torch.ones(2, 9), 2)

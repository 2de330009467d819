"""The kernel for dense graphs against a dense maximum, whose gradient torch shares among ties."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gnnkit import ops
from gnnkit.graph import Graph
from tests.graphs import values_and_gradients
from tests.ops.comparing import random_values, seeds


def crowded():
    """The first node hears nobody."""
    heard = torch.rand(40, 40) < 0.7
    heard[0] = False
    dst, src = heard.nonzero().T
    return Graph.from_edges(src, dst, 40), heard


@given(seeds, st.integers(1, 50), st.booleans(), st.sampled_from([0, 2]))
def test_it_is_the_dense_maximum(threads, seed, width, ties, shift):
    torch.manual_seed(seed)
    (g, heard), x = crowded(), random_values(40, width, ties=ties) - shift
    ours = values_and_gradients(lambda x: ops.max_of_rectified(g, x.relu()), x)
    theirs = values_and_gradients(lambda x: (heard[:, :, None] * x.relu()).amax(1), x)
    torch.testing.assert_close(ours, theirs)
    with torch.no_grad():
        assert torch.equal(ops.max_of_rectified(g, x.relu()), (heard[:, :, None] * x.relu()).amax(1))
    assert "MaxOfRectified" in ops.max_of_rectified(g, x.requires_grad_().relu()).grad_fn.name()


def test_a_nan_shows_and_a_short_matrix_is_refused():
    (g, heard), h = crowded(), torch.rand(40, 3)
    h[5, 1] = torch.nan
    assert torch.equal(ops.max_of_rectified(g, h)[:, 1].isnan(), heard[:, 5])
    with pytest.raises(ValueError, match="a row for each of 40 nodes"):
        ops.max_of_rectified(g, h[1:])

"""NumPy's products against torch's, in values and gradients."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gnnkit import ops
from gnnkit.ops.cpu import wide_products
from tests.graphs import values_and_gradients
from tests.ops.comparing import random_values, seeds


@given(seeds, st.integers(1, 40), st.integers(1, 30), st.booleans(), st.booleans())
def test_a_wide_linear_map_is_torchs(seed, d_in, d_out, has_bias, relu):
    torch.manual_seed(seed)
    x, weight = random_values(d_in, 70, ties=True).T, random_values(d_out, d_in, ties=True)
    inputs = x, weight, torch.randn(d_out) if has_bias else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wide_products, "suits", lambda *_: True)
        assert "WideLinear" in ops.linear(x, weight.clone().requires_grad_()).grad_fn.name()
        ours = values_and_gradients(lambda *args: ops.linear(*args, relu=relu), *inputs)
    theirs = values_and_gradients(lambda *args: ops.linear(*args, relu=relu, backend="torch"), *inputs)
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=2e-4)

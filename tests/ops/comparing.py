"""What the tests of the CPU kernels share."""

import torch
from hypothesis import strategies as st

from tests.graphs import awkward_batch, on_backend, values_and_gradients

seeds = st.integers(0, 2**31)
widths = st.sampled_from([1, 3, 14, 16, 17, 33, 48, 70, 145])


def assert_backends_agree(g, function, *inputs, tolerance=1e-4):
    fused, plain = (
        values_and_gradients(lambda *args, b=backend: function(on_backend(g, b), *args), *inputs)
        for backend in ("auto", "torch")
    )
    torch.testing.assert_close(fused, plain, rtol=tolerance, atol=tolerance)


def batch(seed, **options):
    torch.manual_seed(seed)
    return awkward_batch(seed, **options)


def random_values(rows, width, ties):
    return torch.randint(-1, 2, (rows, width)).float() if ties else torch.randn(rows, width)

"""Runs a function of a graph and tensors fused in float32, and in plain torch in float64."""

from dataclasses import replace

import torch

from gnnkit.graph import Graph
from gnnkit.ops.lazy.account import accounting
from gnnkit.ops.lazy.mode import call_fused


def random_graph(seed, nodes=9, edges=30):
    """With loops and repeated edges. The first and the last node have none."""
    random = torch.Generator().manual_seed(seed)
    return Graph.from_edges(*torch.randint(1, nodes - 1, (2, edges), generator=random), nodes)


def randn(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def outcome(function, g, inputs, dtype, fusion=None, order=1):
    """The outputs, the inputs' gradients (None where there is none), and the next random number."""
    inputs = [each.to(dtype, copy=True).requires_grad_(order > 0) for each in inputs]
    torch.manual_seed(0)
    with torch.set_grad_enabled(order > 0):
        if fusion:
            outputs = call_fused(fusion, g, lambda: function(g, *inputs))
        else:
            outputs = function(replace(g, backend="torch"), *inputs)
    found = outputs = [outputs] if isinstance(outputs, torch.Tensor) else list(outputs)
    for remaining in reversed(range(order)):
        learned = [each for each in outputs if each is not None and each.requires_grad]
        seeds = [randn(k, *each.shape, 1)[..., 0].to(dtype) for k, each in enumerate(learned)]
        outputs = [None] * len(inputs)
        if learned:
            outputs = torch.autograd.grad(
                learned, inputs, seeds, allow_unused=True, create_graph=remaining > 0
            )
        found = [*found, *outputs]
    return [None if each is None else each.detach().double() for each in found] + [torch.rand(1).double()]


def agree(found, expected, slack=0.0):
    if found is None or expected is None:
        return all(each is None or not each.any() for each in (found, expected))
    finite = expected.isfinite()
    scale = float(expected[finite].abs().max()) if finite.any() else 0
    tolerance = 3e-5 * (1 + scale) + slack
    return found.shape == expected.shape and torch.allclose(found, expected, 0, tolerance, equal_nan=True)


def assert_as_plain(function, g, *inputs, fusion="kernels", order=1, said=""):
    """Where float32 itself is far off, as at a pole or a tie that only it has, plain float32 is the judge."""
    expected = outcome(function, g, inputs, torch.float64, order=order)
    with accounting() as account:
        found = outcome(function, g, inputs, torch.float32, fusion, order)
    for place, (ours, exact) in enumerate(zip(found, expected, strict=True)):
        if not agree(ours, exact):
            rounded = outcome(function, g, inputs, torch.float32, order=order)[place]
            assert rounded is not None and ours is not None, f"result {place} is missing\n{said}"
            slack = 10 * float((rounded - exact).nan_to_num(0, 0, 0).abs().max())
            assert agree(ours, rounded, slack), f"result {place} differs: {ours - exact}\n{said}"
    return account


def fallbacks(account):
    return sorted({name for name, _ in account.seconds})

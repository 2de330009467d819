"""Every operation gives the reference's answer, or its error, on what users' layers may hand it."""

from contextlib import nullcontext

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from gnnkit import Graph, ops
from gnnkit.ops.fusion.towers import TowerWeights
from gnnkit.ops.reference import NormState, TailArguments
from tests.graphs import on_backend
from tests.ops.comparing import batch, seeds

FIVE = ["mean", "max", "min", "std", "sum"]


def norm(gain, bias):
    return NormState(gain, bias, torch.zeros_like(gain), torch.ones_like(gain), True)


def towers(g, x, at_src, dst, own, aggregates, bias):
    weights = TowerWeights(dst[None], own[None], aggregates.expand(1, 1, 2, -1, -1), bias)
    return ops.tower_update(g, x, at_src, ["mean", "max"], weights, lambda degree: degree[:, None] + 1)


# Each input's axes: nodes, edges, the width d, 4 d, or two heads.
OPERATIONS = {
    "sum": ("nd", lambda g, h: ops.propagate(g, h)),
    "weighted": ("nd e", lambda g, h, w: ops.propagate(g, h, weight=w, reduce="mean")),
    "max": ("nd", lambda g, h: ops.propagate(g, h, reduce="max")),
    "edge max": ("ed", lambda g, e: ops.aggregate(g, None, ["max", "min"], at_edge=e)),
    "aggregate": ("nd nd ed", lambda g, a, b, e: ops.aggregate(g, a, FIVE, at_dst=b, at_edge=e)),
    "sum_with_own": ("nd", lambda g, h: ops.sum_with_own(g, h, 1.5)),
    "attend": ("nd nh nh", ops.attend),
    "edge_softmax": ("eh", ops.edge_softmax),
    "gather": ("nd nd", lambda g, a, b: (ops.gather_src(g, a), ops.gather_dst(g, b))),
    "gated_mean": ("nd nd nd ed", ops.gated_mean),
    "gated_update": ("n4 ed dd", ops.gated_update),
    "map_ends": ("nd nd dd d", ops.map_ends),
    "tower_update": ("nd nd dd dd dd d", towers),
    "pool": ("nd", lambda g, h: tuple(ops.pool(g, h, each) for each in ("sum", "mean", "max"))),
    "linear": ("nd dd d", lambda g, *inputs: ops.linear(*inputs, backend=g.backend)),
    "unit_rows": ("nd", lambda g, h: ops.unit_rows(h, backend=g.backend)),
    "lookup": ("nd", lambda g, table: ops.lookup(table, g.src, backend=g.backend)),
    "batch_norm": ("nd d d", lambda g, h, *rest: ops.batch_norm(h, norm(*rest), backend=g.backend)),
    "tail": ("nd", lambda g, h: ops.batch_norm(h, None, activation="relu", backend=g.backend)),
    "convolve": (
        "nd dd d",
        lambda g, h, weight, bias: ops.convolve(
            g, h, *[torch.ones(g.num_nodes)] * 2, weight, bias, TailArguments(None, None, "none", h)
        ),
    ),
}
every_operation = pytest.mark.parametrize("name", OPERATIONS)
few = settings(max_examples=6)
widths = st.sampled_from([2, 18])


def drawn(name, seed, width):
    g = batch(seed)
    sizes = {"n": g.num_nodes, "e": g.num_edges, "d": width, "4": 4 * width, "h": 2}
    return g, [torch.randn([sizes[axis] for axis in axes]) for axes in OPERATIONS[name][0].split()]


def outputs_of(name, g, *inputs):
    outputs = OPERATIONS[name][1](g, *inputs)
    return outputs if isinstance(outputs, tuple) else (outputs,)


def outcome(name, g, inputs, after=lambda out: out, within=nullcontext):
    """The outputs, then the gradients of the finite ones. None for an error."""
    leaves = [each.detach().requires_grad_(each.is_floating_point()) for each in inputs]
    try:
        with within():
            outputs = [after(each) for each in outputs_of(name, g, *leaves)]
        waves = [torch.arange(each.numel()).view(each.shape).cos() for each in outputs]
        loss = sum(
            (each.where(each.isfinite(), 0) * wave).sum() for each, wave in zip(outputs, waves, strict=True)
        )
        learned = [each for each in leaves if each.requires_grad]
        grads = torch.autograd.grad(loss, learned, materialize_grads=True) if loss.requires_grad else ()
    except (RuntimeError, ValueError):
        return None
    return [each.detach() for each in outputs], grads


def assert_as_the_reference(name, g, inputs, **options):
    """Returns whether the reference has an answer."""
    ours, theirs = (outcome(name, on_backend(g, each), inputs, **options) for each in ("auto", "torch"))
    assert (ours is None) == (theirs is None)
    for kind, (found, expected) in enumerate(zip(ours or (), theirs or (), strict=True)):
        for one, other in zip(found, expected, strict=True):
            # Where the reference's gradient is NaN it has none, and a kernel may know better.
            one = one.where(other.isfinite(), other) if kind else one
            scale = float(other.double().nan_to_num(0, 0, 0).abs().max())
            torch.testing.assert_close(one, other, rtol=1e-3, atol=1e-3 * scale + 1e-5, equal_nan=True)
    return theirs is not None


# torch's own ReLU refuses, as its backward reads its result.
@pytest.mark.parametrize("name", [name for name in OPERATIONS if name != "tail"])
@few
@given(seeds, widths)
def test_a_result_may_be_changed_in_place(name, seed, width):
    assert assert_as_the_reference(name, *drawn(name, seed, width), after=lambda out: out.mul_(2))


@every_operation
@few
@given(seeds, widths)
def test_strided_inputs(name, seed, width):
    g, inputs = drawn(name, seed, width)
    assert assert_as_the_reference(name, g, [torch.stack([each, -each], -1)[..., 0] for each in inputs])


@every_operation
@given(seeds, st.data())
def test_mixed_types(name, seed, data):
    g, inputs = drawn(name, seed, 2)
    types = st.sampled_from([torch.float32] * 4 + [torch.float64, torch.bfloat16, torch.int64, torch.bool])
    assert_as_the_reference(name, g, [(3 * each).to(data.draw(types)) for each in inputs])


@every_operation
def test_autocast(name):
    assert assert_as_the_reference(name, *drawn(name, 0, 18), within=lambda: torch.autocast("cpu"))


@every_operation
def test_torch_func(name):
    g, (first, *rest) = drawn(name, 0, 2)

    def total(backend, values):
        return outputs_of(name, on_backend(g, backend), values, *rest)[0].sin().sum()

    leaf = first.clone().requires_grad_()
    (expected,) = torch.autograd.grad(total("torch", leaf), leaf)
    torch.testing.assert_close(torch.func.grad(total, argnums=1)("auto", first), expected)


@every_operation
@few
@given(seeds, widths, st.sampled_from([1e-12, 1e12]))
def test_very_small_and_very_large_values(name, seed, width, size):
    g, (first, *rest) = drawn(name, seed, width)
    ours, theirs = (outputs_of(name, on_backend(g, each), first * size, *rest) for each in ("auto", "torch"))
    for one, other in zip(ours, theirs, strict=True):
        torch.testing.assert_close(one, other, rtol=1e-3, atol=1e-4 * float(other.abs().max()))


@pytest.mark.parametrize(
    "name", ["sum", "max", "edge max", "edge_softmax", "attend", "gated_mean", "pool", "tail"]
)
@few
@given(seeds, widths, st.sampled_from([[-torch.inf], [-torch.inf, torch.inf], [torch.nan]]))
def test_infinities_and_nans(name, seed, width, values):
    g, inputs = drawn(name, seed, width)
    for value in values:
        inputs[-1][torch.rand_like(inputs[-1]) < 0.15] = value
    assert assert_as_the_reference(name, g, inputs)


def test_a_max_over_masked_messages_gives_its_gradient_to_the_largest_other():
    g = Graph.from_edges([0, 1, 2], [0, 0, 0], 3)
    messages = torch.tensor([[1.0], [-torch.inf], [2.0]], requires_grad=True)
    ops.aggregate(g, None, ["max"], at_edge=messages).sum().backward()
    assert messages.grad.flatten().tolist() == [0, 0, 1]


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint8, torch.bool])
@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_integers_give_what_floats_do(dtype, backend):
    g = on_backend(batch(0), backend)
    whole, halves = torch.randint(0, 256, (g.num_nodes, 3)).to(dtype), torch.full((g.num_edges,), 0.5)
    calls = [lambda h, each=each: ops.propagate(g, h, reduce=each) for each in (*FIVE, "moment4")]
    calls += [lambda h, each=each: ops.pool(g, h, each) for each in ("sum", "mean", "max")]
    calls += [lambda h: ops.propagate(g, h, weight=halves), lambda h: ops.sum_with_own(g, h, 2)]
    for call in calls:
        torch.testing.assert_close(call(whole).float(), call(whole.float()))


@given(seeds, st.sampled_from([(1, 3), (2, 1), (2, 3), (1, 1), (2,), (1,), ()]))
def test_weights_broadcast_against_the_axes_of_h(seed, shape):
    g = batch(seed)
    h, weight = torch.randn(g.num_nodes, 2, 3), torch.randn(g.num_edges, *shape)
    messages = weight.reshape(g.num_edges, *shape, *[1] * (2 - len(shape))) * h[g.src]
    expected = torch.zeros_like(h).index_add(0, g.dst, messages)
    torch.testing.assert_close(ops.propagate(g, h, weight=weight), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("row", "shape"), [((6,), (1, 3)), ((2, 3), (3,)), ((2, 3), (3, 2)), ((6,), (4,))])
def test_weights_that_do_not_broadcast_are_refused(row, shape):
    g = batch(0)
    with pytest.raises(ValueError, match=r"does not suit|do not divide"):
        ops.propagate(g, torch.ones(g.num_nodes, *row), weight=torch.ones(g.num_edges, *shape))

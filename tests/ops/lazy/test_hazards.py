"""What code may do to a tensor that is not there yet. It gets plain torch's answer, or `CannotFuse`."""

import copy
import math
import pickle

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from gnnkit import ops
from gnnkit.ops.lazy.kernels.rules import RULES
from gnnkit.ops.lazy.mode import call_fused
from gnnkit.ops.lazy.tensor import CannotFuse
from tests.ops.lazy.comparing import assert_as_plain, fallbacks, outcome, randn, random_graph
from tests.ops.lazy.programs import Doubled

GRAPH = random_graph(0)
H, WEIGHT = randn(0, GRAPH.num_nodes, 20), randn(1, 5, 20) / 4


class Negated(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.neg_()

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


def hooked_map(x, weight):
    module = nn.Linear(1, 1, bias=False)
    del module.weight
    module.weight = weight
    module.register_forward_hook(lambda module, given, out: out * given[0][:, :1])
    module.register_full_backward_hook(lambda module, of_input, of_output: (of_input[0] * 3,))
    return module(x)


NAMES = {
    "torch": torch,
    "F": functional,
    "ops": ops,
    "checkpoint": checkpoint,
    "copy": copy,
    "pickle": pickle,
}
NAMES |= {"Doubled": Doubled, "Negated": Negated, "hooked_map": hooked_map}


def program(text):
    """The text works on `m`, which holds gathered rows, and which is then summed."""

    def run(g, h, w):
        known = NAMES | {"g": g, "h": h + 0, "w": w + 0, "i": g.src.clone()}
        exec(f"m = h[i] * 2\n{text}", known)
        m = known["m"]
        return m.new_zeros(g.num_nodes, *m.shape[1:]).index_add(0, g.dst, m)

    return run


@pytest.mark.parametrize(
    "text",
    [
        "h.data.zero_()",
        "m = m.detach(); m = h.detach()[i]; i.numpy()[:] = 2; m = m * h[i]",
        "m = F.linear(m.detach().tanh(), w.detach()) * w[0, 0]; w.detach().mul_(2)",
        "alias = m[:, :5]; m += 1; m = alias",
        "same = m; m.relu_(); m = same + m",
        "m.detach().clamp_(min=0)",
        "m.data = m.data.flip(0)",
        "m = hooked_map(m, w)",
        "h.register_hook(lambda gradient: gradient.flip(0))",
        "m = m.sgn() * h[i]",
        "m = m * torch.tensor(m)",
        "m = m * F.linear(h.repeat(5000, 1), w).sgn()[i, :1]",
        "m = m * ops.propagate(g, h).sgn()[i]",
        "m = torch.complex(m.real, m).conj().imag",
        "m = m * pickle.loads(pickle.dumps(m.detach())) * copy.deepcopy(m.detach())",
        "m = m * torch.sparse_coo_tensor(torch.arange(30)[None], m[:, 0]).to_dense()[:, None]",
        "m = checkpoint(lambda x: x.sigmoid() * h[i], m, use_reentrant=False)",
        "m = checkpoint(lambda x: ops.aggregate(g, None, ['max'], at_edge=x)[i, 0], m, use_reentrant=False)",
        "with torch.inference_mode(): float(m.sum())",
        "with torch.no_grad(): m.mul_(3)",
        "with torch.no_grad(): scale = m.sigmoid()\nm = m * scale",
        "m = m * torch.autograd.grad(m.tanh().sum(), h, create_graph=True)[0][i]",
        "m = torch.vmap(torch.sin)(m)",
        "m = torch.func.grad(lambda x: x.sin().sum())(m)",
        "m = F.linear((h / g.out_degree[:, None]).detach()[i], w)",
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_gives_plain_torchs_answer(text):
    assert_as_plain(program(text), GRAPH, H, WEIGHT)


@pytest.mark.parametrize(
    "text",
    [
        "rows = m; m = m.tanh(); rows.register_hook(lambda gradient: gradient * 3)",
        "m = m * torch.autograd.grad(m.tanh().sum(), m, create_graph=True)[0]",
        "m = Negated.apply(m)",
        "m += 1; m.data; rows = m; rows[0] = 0; m = Doubled.apply(rows)",
    ],
)
def test_what_it_cannot_follow_is_refused(text):
    outcome(program(text), GRAPH, (H, WEIGHT), torch.float32)
    with pytest.raises(CannotFuse, match="--backend torch"):
        outcome(program(text), GRAPH, (H, WEIGHT), torch.float32, "kernels")


@pytest.mark.parametrize("index", [9, -10])
def test_an_index_out_of_range_raises_as_in_torch(index):
    with pytest.raises(IndexError):
        outcome(program(f"i[3] = {index}; m = h[i]"), GRAPH, (H, WEIGHT), torch.float32, "kernels")


@pytest.mark.parametrize(
    "text",
    [
        "m = m * (h[i] - h[g.dst]).norm(dim=1, keepdim=True)",  # which is 0 on a loop
        "m = F.normalize(m.view(-1, 4, 5), dim=2) * F.softmax(100 * m[:, :4], dim=1)[..., None]",
        "m = F.layer_norm(m + 50, [20], w[0], w[1])",
        "m = ops.rectified_sum(g, h, m)[i] * ops.gated_mean(g, h, h, -h, m)[0][i]",
    ],
)
def test_calls_that_are_made_of_simpler_ones_are_fused(text):
    assert (GRAPH.src == GRAPH.dst).any()
    assert not fallbacks(assert_as_plain(program(text), GRAPH, H, WEIGHT))


@pytest.mark.parametrize(("weight", "order"), [("w", 1), ("w", 2), ("w.detach()", 1)])
def test_a_large_product_has_torchs_derivatives(weight, order):
    text = f"m = m[:, :5] * F.linear(h.repeat(5000, 1), {weight}, w[:, 0]).tanh()[-9:][i]"
    assert_as_plain(program(text), GRAPH, H, WEIGHT, order=order)


def test_gnnkits_dropout_keeps_its_mask():
    def run():
        torch.manual_seed(0)
        return ops.aggregate(GRAPH, None, ["sum"], at_edge=ops.dropout(ops.gather_src(GRAPH, H), 0.5))

    torch.testing.assert_close(call_fused("kernels", GRAPH, run), run())


EXTREMES = [0, 1e-42, 1e-30, 1e-4, 0.29, 0.31, 1, 5, 19.9, 20.1, 79, 81, 87.5, 88.6, 89, 103, 1e4, 1e18]
UNARY = [name for name, rule in RULES.items() if len(rule) == 2 and name not in ("detach", "root")]


@pytest.mark.parametrize("name", UNARY)
def test_each_function_agrees_with_torch_at_the_extremes(name):
    values = torch.tensor([*EXTREMES, math.inf, math.nan])
    function = getattr(functional, name, None) or getattr(torch, name)
    if name in ("gelu", "silu"):  # torch itself has NaN or infinity there, by the processor
        values = values[values != math.inf]
    if name == "elu":  # torch's gradient at NaN differs between its vector and scalar loops
        values = values[:-1]
    x, rows = torch.stack([values, -values]), torch.tensor([0, 1])

    def run(g, x):
        return function(x[rows])

    found, expected = (outcome(run, GRAPH, [x], torch.float32, way) for way in ("kernels", None))
    torch.testing.assert_close(found, expected, rtol=2e-5, atol=1e-6, equal_nan=True)


def test_rows_that_outlive_the_call_keep_the_values_that_they_had():
    h, kept = H.clone(), []
    call_fused("kernels", GRAPH, lambda: kept.append(h[GRAPH.src].tanh()))
    h.zero_()
    torch.testing.assert_close(kept[0], H[GRAPH.src].tanh())


def test_nothing_is_lazy_after_the_call_even_if_it_raised():
    with pytest.raises(ZeroDivisionError):
        call_fused("kernels", GRAPH, lambda: 1 / 0)
    assert type(H[GRAPH.src]) is type(ops.gather_src(GRAPH, H)) is torch.Tensor


def test_a_call_that_is_left_to_torch_costs_only_itself():
    account = assert_as_plain(program("m = F.linear(m.sin() * h[i], w)"), GRAPH, H, WEIGHT)
    assert fallbacks(account) == ["sin"] and account.done["moved maps"] == 1
    assert all(("<string>", 2) in stack for _, stack in account.seconds)

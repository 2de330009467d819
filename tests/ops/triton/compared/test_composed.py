"""Operations that have no Triton kernel of their own, and are built from those that do."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from gnnkit import ops
from gnnkit.ops.reference import NormState
from tests.ops.triton.cases import moved
from tests.ops.triton.compared.agreement import DEVICE, assert_backends_agree, batch, results


def gated_update(g, terms, e, weight, scale, bias):
    state = NormState(scale, bias, torch.zeros_like(scale), torch.ones_like(scale), True)
    return torch.cat(ops.gated_update(g, terms, e, weight, ops.TailArguments(state, None, "gelu", e)))


def moments(g, at_edge):
    return ops.aggregate(g, None, ["max", "moment4", "min", "std"], at_edge=at_edge)


def case(name):
    g = batch(2)
    n, m = g.num_nodes, g.num_edges
    function, *shapes = {
        "gated_update": (gated_update, (n, 12), (m, 3), (3, 3), (3,), (3,)),
        "map_ends": (ops.map_ends, (n, 3), (n, 3), (2, 3), (2,)),
        "sum_with_own": (ops.sum_with_own, (n, 3), ()),
        "moments": (moments, (m, 3)),
    }[name]
    return g, function, [torch.randn(shape) for shape in shapes]


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.names.add(func.overloadpacket.__name__)
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("name", ["gated_update", "map_ends", "sum_with_own", "moments"])
def test_it_equals_the_reference(name):
    g, function, inputs = case(name)
    assert_backends_agree(g, function, *inputs)


@pytest.mark.parametrize("name", ["gated_update", "map_ends", "sum_with_own", "moments"])
def test_it_leaves_no_sum_over_edges_to_torch(name):
    g, function, inputs = case(name)
    with Calls() as calls:
        results(function, [moved(each, DEVICE) for each in (g, *inputs)])
    # A moment's deviations are gathered by torch, whose backward is an `index_add`.
    sums = ("scatter", "index_put") if name == "moments" else ("scatter", "index_put", "index_add")
    assert calls.names and not [each for each in calls.names if each.startswith(sums)]

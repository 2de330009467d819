"""Networks on one small graph, in a form that can be set beside a formula."""

import dataclasses

import torch

from tests.models.classic_helpers import assert_same_with_gradients, randomised
from tests.models.toys import NUMBERS, built, predicted, toy


def in_float64(model, settings=None, recipe=None, dataset=None):
    """The network with random weights, ready to evaluate, and its graph, which has an isolated node."""
    dataset = dataset or toy(NUMBERS, "node", sizes=(24,), density=0.1)
    made = built(model, dataset, {"model.width": 8, **(settings or {})}, recipe)
    g = next(made.train.epoch()).graph
    assert not g.in_degree.all()
    return randomised(made.network).double().eval(), dataclasses.replace(g, node={"x": g.node["x"].double()})


def edge_index(g):
    return torch.stack([g.src, g.dst])


def agree(network, g, theirs):
    assert_same_with_gradients(predicted(network, g), theirs, list(network.parameters()))


def through(module, weights, *inputs):
    """Another library's module, with all its parameters replaced by ours."""
    return torch.func.functional_call(module, weights, inputs, strict=True)


def dense_smoothing(a):
    looped = a + torch.eye(len(a))
    return looped / (looped.sum(1, keepdim=True) * looped.sum(0)).sqrt()

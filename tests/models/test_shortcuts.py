"""The shortcuts through GCN and GatedGCN must give what the layers and their tails give apart."""

import pytest
import torch

from gnnkit.models import stack
from gnnkit.ops.cpu import products
from tests.graphs import on_backend
from tests.models.toys import NUMBERS, TYPES, built, shaken, toy


def outputs_and_gradients(network, g):
    torch.manual_seed(0)
    out = network(g).levels["node"]
    return [out, *torch.autograd.grad(out.sin().sum(), list(network.parameters()), materialize_grads=True)]


@pytest.mark.parametrize(
    ("model", "field", "settings", "factored"),
    [
        ("gcn", TYPES, {}, ["node"]),
        ("gcn", NUMBERS, {}, ["node"]),
        ("gatedgcn", TYPES, {}, ["node", "edge"]),
        ("gatedgcn-e", TYPES, {"model.size_norm": True}, ["node", "edge"]),
        ("gcn", TYPES, {"model.input_dropout": 0.5}, []),
        ("gcn", TYPES, {"data.features": ["walk:3"]}, []),
    ],
)
def test_shortcuts_change_nothing(model, field, settings, factored, monkeypatch):
    monkeypatch.setattr(products, "_LEAST_WORK", 1)
    made = built(model, toy(field, "node"), {"model.activation": "elu", **settings})
    network, g = shaken(made.network).train(), next(made.train.epoch()).graph
    assert [level for level, found in network.factors(g)._asdict().items() if found] == factored
    with_factors = outputs_and_gradients(network, g)
    monkeypatch.setattr(stack, "SHORTCUTS", {})
    torch.testing.assert_close(
        with_factors, outputs_and_gradients(network, on_backend(g, "torch")), rtol=2e-3, atol=2e-3
    )

"""A first layer that is given its states as a narrow product must give what it gives without."""

import pytest
import torch

from tests.graphs import on_backend
from tests.models.toys import NUMBERS, TYPES, built, shaken, toy


def outputs_and_gradients(network, g):
    torch.manual_seed(0)
    out = network(g).levels["node"]
    return [out, *torch.autograd.grad(out.sin().sum(), list(network.parameters()), materialize_grads=True)]


@pytest.mark.parametrize(
    ("model", "field", "settings", "factored"),
    [
        ("gcn", TYPES, {}, "node"),
        ("gcn", NUMBERS, {"model.args.self_loops": True}, "node"),
        ("gatedgcn", TYPES, {}, "edge"),
        ("gatedgcn-e", TYPES, {"model.size_norm": True}, "edge"),
        ("gcn", TYPES, {"model.input_dropout": 0.5}, None),
        ("gcn", TYPES, {"data.features": ["walk:3"]}, None),
    ],
)
def test_factors_change_nothing(model, field, settings, factored, monkeypatch):
    made = built(model, toy(field, "node"), {"model.activation": "elu", **settings})
    network, g = shaken(made.network).train(), next(made.train.epoch()).graph
    assert (network.factors(g, factored or "node") is not None) == bool(factored)
    with_factors = outputs_and_gradients(network, g)
    monkeypatch.setattr(network, "factors", lambda *_: None)
    torch.testing.assert_close(
        with_factors, outputs_and_gradients(network, on_backend(g, "torch")), rtol=2e-3, atol=2e-3
    )

"""A layer that runs with its tails must give what the layer and the tails give apart."""

import pytest
import torch

from gnnkit.diagnostics.check.subject import Subject
from gnnkit.layers.gcn import GCN
from gnnkit.models import stack
from gnnkit.ops import reference
from gnnkit.ops.cpu import masks, products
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
        ("gatedgcn-e", TYPES, {"model.dropout": 0.3}, ["node", "edge"]),
        ("gcn", TYPES, {"model.input_dropout": 0.5}, []),
        ("gcn", TYPES, {"data.features": ["walk:3"]}, []),
    ],
)
def test_fusing_changes_nothing(model, field, settings, factored, monkeypatch):
    monkeypatch.setattr(products, "_LEAST_WORK", 1)
    monkeypatch.setattr(reference, "dropout", masks.dropout)  # each backend would draw masks of its own
    made = built(model, toy(field, "node"), {"model.activation": "elu", **settings})
    network, g = shaken(made.network).train(), next(made.train.epoch()).graph
    assert [level for level, found in network.factors(g)._asdict().items() if found] == factored
    assert all(block.is_fused for block in network.blocks)
    with_factors = outputs_and_gradients(network, g)
    monkeypatch.setattr(stack.Block, "is_fused", False)
    torch.testing.assert_close(
        with_factors, outputs_and_gradients(network, on_backend(g, "torch")), rtol=2e-3, atol=2e-3
    )


@pytest.mark.parametrize("part", ["nodes", "blocks.0.layer", "blocks.1.tail", "input_dropout"])
@pytest.mark.parametrize("model", ["gcn", "gatedgcn-e"])
def test_a_hook_has_the_effect_that_it_has_without_fusing(model, part, monkeypatch):
    def doubled(module, inputs, out):
        return (2 * out[0], out[1]) if isinstance(out, tuple) else 2 * out

    made = built(model, toy(TYPES, "node"))
    network, g = shaken(made.network).eval(), next(made.train.epoch()).graph
    before = network(g).levels["node"]
    network.get_submodule(part).register_forward_hook(doubled)
    hooked = network(g).levels["node"]
    monkeypatch.setattr(stack.Block, "is_fused", False)
    torch.testing.assert_close(hooked, network(g).levels["node"], rtol=1e-4, atol=1e-4)
    assert (hooked - before).abs().max() > 1e-2


def test_a_subclass_runs_its_own_forward_and_not_the_fused_route_of_its_base():
    class Silent(GCN):
        def forward(self, g, h, e):
            return 0 * h, e

    made = built("gcn", toy(TYPES, "node"), {"model.batch_norm": False})
    g, ctx = next(made.train.epoch()).graph, made.network.blocks[1].ctx
    h = torch.randn(g.num_nodes, ctx.d_in)
    assert torch.equal(stack.Block(Silent(ctx), ctx)(g, h, None)[0], h)  # the residual alone


def test_a_network_that_encodes_in_its_own_way_gets_no_factors():
    class Doubling(stack.Stack):
        def encode(self, g):
            h, e = super().encode(g)
            return 2 * h, e

    made = built("gcn", toy(TYPES, "node"))
    made.network.__class__ = Doubling
    assert made.network.factors(next(made.train.epoch()).graph) == (None, None)


@pytest.mark.parametrize("model", ["gcn", "gatedgcn", "gatedgcn-e", "gin"])
def test_check_sees_every_layers_output(model):
    dataset = toy(TYPES, "node")
    subject = Subject(built(model, dataset).spec, dataset, None)
    assert len(subject.see(subject.examples).states) == 4

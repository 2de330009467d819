"""Scoring a large state in pieces changes no output."""

import pytest
import torch

from gnnkit.layers import gcn
from tests.models.toys import NUMBERS, assert_alike, built, predicted, shaken, toy

WHOLE = "whole"


@pytest.mark.parametrize(
    ("settings", "largest"),
    [
        ({}, 7),
        ({"model.args.self_loops": True}, 7),
        ({"model.head": "all-layers"}, 7),
        ({"model.residual": False, "model.batch_norm": False, "model.dropout": 0.5}, 7),
        ({"train.backend": "torch"}, 7),
        ({"model.size_norm": True}, WHOLE),
    ],
)
def test_pieces_give_the_outputs_of_the_whole(settings, largest, monkeypatch):
    model = built("gcn", toy(NUMBERS, "node"), settings)
    network, g, rows = shaken(model.network), next(model.train.epoch()).graph, []
    network(g)  # moves the running statistics
    monkeypatch.setattr(gcn, "_VALUES_AT_ONCE", 7 * 40)
    last_step = network.blocks[1].tail.dropped
    network.blocks[1].tail.dropped = lambda g, out: rows.append(len(out)) or last_step(g, out)
    expected = predicted(network.eval(), g)
    assert rows.pop() == g.num_nodes
    with torch.no_grad():
        assert_alike(predicted(network, g), expected)
        assert max(rows) == (g.num_nodes if largest == WHOLE else largest)
        network.train()(g)
    assert rows[-1] == g.num_nodes

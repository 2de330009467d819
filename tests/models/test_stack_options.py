"""The virtual node and jumping knowledge, against dense formulas, PyG and OGB's parameter counts."""

import pytest
import torch
from torch.nn import functional

from gnnkit import InputError
from gnnkit.models.build import count_parameters
from tests.models.toys import NUMBERS, assert_alike, built, one_by_one, padded, predicted, shaken, toy

BOTH = {"model.virtual_node": True, "model.jk": "max", "model.layers": 3}


def with_batch(form, settings, dataset=None):
    model = built(form, dataset or toy(), settings)
    return shaken(model.network).double(), next(model.train.epoch()).graph


def test_the_virtual_node_has_as_many_parameters_as_ogbs():
    ogb = {"model.layers": 5, "model.width": 300}
    plain, virtual = (
        count_parameters(built("gcn", toy(), ogb | {"model.virtual_node": on}).network)
        for on in (False, True)
    )
    assert virtual - plain == 1_978_801 - 527_701


def test_the_virtual_node_follows_ogbs_formula():
    network, g = with_batch("gcn", {"model.virtual_node": True, "model.layers": 3})
    node, member = network.virtual_node, functional.one_hot(g.graph_of_node).double()

    def normed(x, norm):
        return functional.batch_norm(x, None, None, norm.weight, norm.bias, training=True).relu()

    h, v = network.encode(g)[0], node.first.repeat(g.num_graphs, 1)
    for index, block in enumerate(network.blocks):
        given = h + member @ v
        h, _ = block(g, given, None)
        if index < 2:
            first, second = node.updates[index].maps
            hidden = normed(first(v + member.T @ given), node.updates[index].norms[0])
            v = normed(second(hidden), node.norms[index])
    torch.testing.assert_close(predicted(network, g), network.heads[0][0](g, h))


@pytest.mark.parametrize("form", ["gcn", "gin"])
@pytest.mark.parametrize("mode", ["cat", "max", "sum"])
def test_jumping_knowledge_joins_every_layers_output(form, mode):
    pyg = pytest.importorskip("torch_geometric.nn")
    network, g = with_batch(form, {"model.jk": mode, "model.last_width": 12 if mode == "cat" else None})
    states = [network.encode(g)[0]]
    for block in network.blocks:
        states.append(block(g, states[-1], None)[0])
    joined = sum(states[1:]) if mode == "sum" else pyg.JumpingKnowledge(mode)(states[1:])
    ((head,),) = network.heads
    torch.testing.assert_close(predicted(network, g), head(g, joined))


@pytest.mark.parametrize("form", ["gcn", "gatedgcn-e", "gat", "pna", "rgcn"])
@pytest.mark.parametrize("level", ["node", "graph"])
def test_padding_and_other_graphs_change_nothing(form, level):
    network, g = with_batch(form, BOTH | {"model.input_map": form == "pna"}, toy(NUMBERS, level))
    plain = predicted(network, g)
    assert_alike(predicted(network, padded(g))[: len(plain)], plain)
    network.eval()
    assert_alike(torch.cat([predicted(network, each) for each in one_by_one(g)]), predicted(network, g))


@pytest.mark.parametrize(
    ("form", "settings", "reason"),
    [
        ("mpnn", {"model.virtual_node": True}, "an option of the stack"),
        ("gcn", {"model.jk": "cat", "model.layers": 1}, "one layer"),
        ("gcn", {"model.jk": "cat", "model.head": "none"}, "set model.head=linear"),
        ("gcn", {"model.jk": "sum", "model.last_width": 7}, "layers of one width"),
        ("gcn", {"model.virtual_node": True, "train.sampler": "node-wise"}, "hear only the sample"),
        ("gcn", {"model.jk": "cat", "train.sampler": "fastgcn"}, "each layer's state"),
    ],
)
def test_where_they_cannot_work_they_are_refused(form, settings, reason):
    with pytest.raises(InputError, match=reason):
        built(form, toy(NUMBERS, "node", sizes=(24,)), settings)

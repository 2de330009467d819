"""Positional encodings in the stack."""

import numpy as np
import pytest
import torch

import gnnkit
from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Field, Schema, numbered
from gnnkit.data.splits import Counts
from gnnkit.features.registry import with_feature_fields, with_traits
from gnnkit.nn.encoders import Encoder
from tests.data.builders import stored
from tests.models.toys import built, predicted, toy


def test_each_eigenvector_gets_one_random_sign_a_batch_and_only_in_training():
    requests = ["laplacian:3", "walk:3"]
    fields = with_traits(with_feature_fields(Schema(()), requests), requests).fields
    encoder, ones = Encoder(fields, 6, raw=True), dict.fromkeys(["laplacian", "walk"], torch.ones(5, 3))
    torch.manual_seed(0)
    draws = torch.stack([encoder(ones, 5) for _ in range(100)])
    assert (draws == draws[:, :1]).all()
    assert (draws.abs() == 1).all()
    assert len(draws[:, 0, :3].unique(dim=0)) == 2**3
    assert (draws[:, :, 3:] == 1).all()
    assert (encoder.eval()(ones, 5) == 1).all()


def with_own_input(name, level="node"):
    """Pairs of nodes, with two positive numbers as their only input."""
    x = Field(name, level, "input", "float32", (2,))
    values = np.arange(1, 5, dtype=np.float32).reshape(2, 2)
    fields = {"node": {}, "edge": {}, "graph": {"y": np.array(1)}}
    fields[level][name] = values[0] if level == "graph" else values
    records = [GraphRecord(2, np.array([1, 0]), np.array([0, 1]), **fields)] * 4
    schema = Schema((x, Field("y", "graph", "target", "int64", vocabulary=numbered(2))))
    return stored(records, schema, [Counts(2, 1, 1).split()])


def distinct_outputs_in_training(model):
    g, network = next(model.train.epoch()).graph, model.network.train()
    return len(torch.stack([predicted(network, g) for _ in range(20)]).unique(dim=0))


@pytest.mark.parametrize(("model", "level"), [("gcn", "node"), ("gatedgcn-e", "edge"), ("gcn", "graph")])
def test_a_datasets_own_input_keeps_its_signs_whatever_its_name(model, level):
    dataset = with_own_input("laplacian", level)
    assert distinct_outputs_in_training(built(model, dataset, {"model.batch_norm": False})) == 1


def test_a_derived_eigenvector_loses_its_sign_in_a_model():
    assert distinct_outputs_in_training(built("gcn", toy(), {"data.features": ["laplacian:1"]})) == 2


def test_a_datasets_own_walk_keeps_the_norm_that_stored_checkpoints_have_for_it():
    assert "walk_norm.running_mean" in built("gcn", with_own_input("walk")).network.state_dict()


def test_encodings_can_have_channels_of_their_own():
    model = built("gcn", toy(), {"data.features": ["walk:4"], "model.args.encoding_share": 0.25})
    g = next(model.train.epoch()).graph
    h, _ = model.network.encode(g)
    torch.testing.assert_close(h[:, :30], model.network.nodes.table()[g.node["x"]])
    standard = torch.nn.functional.batch_norm(g.node["walk"], None, None, training=True)
    torch.testing.assert_close(h[:, 30:], model.network.encodings.maps[0](standard), atol=1e-4, rtol=1e-4)


def test_csl_is_at_chance_without_encodings_and_solved_with_them():
    dataset = gnnkit.generate("csl")
    small = {"model.width": 48, "optim.lr": 3e-3, "train.batch_size": 10}
    options = {"protocol": "fixed", "cpu": True, "settings": small}
    (plain,) = gnnkit.train("gcn", dataset, epochs=3, **options)
    (encoded,) = gnnkit.train("gcn", dataset, epochs=40, recipe="pe", **options)
    assert plain.result.test == 10
    assert encoded.result.test > 95

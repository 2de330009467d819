"""Positional encodings in the stack."""

import torch

import gnnkit
from gnnkit.data.schema import Field
from gnnkit.nn.encoders import Encoder
from tests.models.toys import built, toy


def test_each_eigenvector_gets_one_random_sign_a_batch_and_only_in_training():
    fields = [Field(name, "node", "input", "float32", (3,)) for name in ("laplacian", "walk")]
    encoder, ones = Encoder(fields, 6, raw=True), dict.fromkeys(["laplacian", "walk"], torch.ones(5, 3))
    torch.manual_seed(0)
    draws = torch.stack([encoder(ones, 5) for _ in range(100)])
    assert (draws == draws[:, :1]).all()
    assert (draws.abs() == 1).all()
    assert len(draws[:, 0, :3].unique(dim=0)) == 2**3
    assert (draws[:, :, 3:] == 1).all()
    assert (encoder.eval()(ones, 5) == 1).all()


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

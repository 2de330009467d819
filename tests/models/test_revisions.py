"""A built-in model's outputs may change only together with its revision.

`outputs.json` holds a few sums of them for each revision. They are taken in float64 from weights that follow
from their names, so neither rounding nor a random stream moves them. A line of that file never changes.
"""

import dataclasses
import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch

import gnnkit
from gnnkit.layers.gin import GIN
from gnnkit.recipes import model_classes
from tests.models.toys import FORMS, NUMBERS, built, predicted, recipe_of, suited
from tests.molecules import molecules

PINNED = Path(__file__).with_name("outputs.json")


def noise(name, shape):
    return torch.from_numpy(np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape))


def doubled(fields):
    return {name: each.double() if each.is_floating_point() else each for name, each in fields.items()}


def output_sums(form):
    dataset = suited(form, NUMBERS)
    usual = recipe_of(form, dataset)
    settings = {key: 0.0 for key in usual if key.endswith("dropout") and usual[key]}
    model = built(form, dataset, settings | {"train.backend": "torch"})
    network, g = model.network.double(), next(model.train.epoch()).graph
    g = dataclasses.replace(g, node=doubled(g.node), edge=doubled(g.edge))
    with torch.no_grad():
        for name, weights in network.named_parameters():
            weights.copy_(
                noise(name, weights.shape) * (1.5 / weights.shape[-1] ** 0.5 if weights.dim() > 1 else 1)
            )
        # Training goes first, so that its running statistics count too.
        outputs = [predicted(network.train(mode), g) for mode in (True, False)]
    sums = [
        float((each * noise(name, each.shape)).sum() / each.abs().sum()) for each in outputs for name in "ab"
    ]
    return model.spec.model, [*sums, float(outputs[0].abs().mean())]


@pytest.mark.parametrize("form", FORMS)
def test_outputs_change_only_with_the_revision(form):
    model, sums = output_sums(form)
    key, pinned = f"{form} {model.revision}", json.loads(PINNED.read_text())
    assert key in pinned, f'add this line to {PINNED.name}:\n"{key}": {sums},'
    assert sums == pytest.approx(pinned[key], rel=1e-5, abs=1e-6), "raise its revision in model_classes.py"


def test_an_edit_of_the_equations_is_noticed(monkeypatch):
    forward = GIN.forward
    monkeypatch.setattr(GIN, "forward", lambda self, g, h, e: forward(self, g, h + 0.01 * h.square(), e))
    with pytest.raises(AssertionError, match="raise its revision"):
        test_outputs_change_only_with_the_revision("gin")


@pytest.mark.parametrize(("table", "name"), [("LAYER_REVISIONS", "mlp"), ("NETWORK_REVISIONS", "stack")])
def test_a_finished_run_of_other_equations_is_not_reused(monkeypatch, caplog, table, name):
    data, options = molecules(), {"epochs": 1, "settings": {"model.width": 8}}
    (old,) = gnnkit.train("mlp", data, **options)
    monkeypatch.setitem(getattr(model_classes, table), name, 2)
    (new,) = gnnkit.train("mlp", data, **options)
    assert not new.skipped
    assert new.result.config_id != old.result.config_id
    assert len({row.label for row in gnnkit.report("runs").rows}) == 2
    gnnkit.evaluate(old.path)
    assert "trained with revision 1 of the equations of mlp, and is now run with revision 2" in caplog.text

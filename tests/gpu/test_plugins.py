"""Users' whole models on the captured engine."""

from pathlib import Path

import pytest

import gnnkit
from tests.plugins.test_non_finite import COUNTING, TICK, failure
from tests.plugins.test_whole_models import SOUND, STEP, model
from tests.plugins.writing import FORWARD_LINE, layer
from tests.plugins.writing import SOUND as SOUND_LAYER

pytestmark = pytest.mark.usefixtures("device")


def accepting_padding(name):
    with Path("mine.py").open("a") as file:
        file.write("\n    accepts_padding = True\n")
    return name


@pytest.mark.parametrize(
    ("mean", "engine"),
    [("gnnkit.masked_mean(h.square(), g.node_mask)", "captured"), ("h.square().mean()", "eager")],
)
def test_a_whole_model_is_captured_unless_its_auxiliary_loss_counts_the_padding(data, mean, engine):
    forward = (
        f"h, v = self.hub(g, h, None, 0)\nh, _ = self.hub(g, h, v, 1)\nself.add_loss('size', {mean})\n{SOUND}"
    )
    name = accepting_padding(model(forward, f"{STEP}; self.hub = ctx.virtual_node()"))
    (run,) = gnnkit.train(name, data, epochs=1, settings={"model.width": 8, "model.layers": 2})
    assert run.result.engine.name == engine
    assert engine == "captured" or "padding changes the step" in run.result.engine.reason


def test_a_nan_in_a_replay_is_traced_to_its_line(caplog):
    caplog.set_level("INFO", "gnnkit")
    said = failure(
        accepting_padding(layer(f"{TICK}\nh = h * self.left.log()\n{SOUND_LAYER}", setup=COUNTING))
    )
    assert "Engine: captured" in caplog.text
    assert (
        f"step 2 of epoch 2; mine.py, line {FORWARD_LINE + 1}: the first NaN or infinity came from log"
        in said
    )

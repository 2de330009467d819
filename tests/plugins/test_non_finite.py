"""A NaN that comes in the middle of training is traced to its module and its line."""

import pytest

import gnnkit
from tests.molecules import molecules
from tests.plugins.writing import FORWARD_LINE, SOUND, layer

SETTINGS = {"model.layers": 2, "model.width": 8, "train.epochs": 4, "train.batch_size": 4}
# Only in the second layer, and by three steps an epoch.
COUNTING = "self.register_buffer('left', torch.tensor(4.5 if ctx.index else 99.0))"
TICK = "self.left -= float(self.training)"
HEALED = "(h / 0).nan_to_num(0, 0, 0).sum(); h = h + torch.full_like(h, -torch.inf).exp()"


def failure(model, settings=None):
    with pytest.raises(gnnkit.RunFailed) as raised:
        gnnkit.train(model, molecules(train=12), settings=SETTINGS | (settings or {}))
    return str(raised.value)


@pytest.mark.parametrize(
    ("slip", "when", "what"),
    [
        ("h = h * self.left.log()", "the loss turned NaN at step 2 of epoch 2", "log"),
        (
            "h = h + (h.square() * self.left.relu()).sqrt()",
            "the loss turned NaN at step 3 of epoch 2",
            "the gradient of sqrt",
        ),
        (
            "h = h if self.training else h * (self.left - 2).sqrt()",
            "the validation loss turned NaN after step 3 of epoch 1",
            "sqrt",
        ),
    ],
    ids=["forward", "backward", "validation"],
)
def test_it_names_the_first_module_and_the_users_line(slip, when, what):
    said = failure(layer(f"{TICK}\n{HEALED}\n{slip}\n{SOUND}", setup=COUNTING))
    place = f"mine.py, line {FORWARD_LINE + 2}"
    assert (
        f"{when}; {place}: the first NaN or infinity came from {what} in blocks.1.layer (Mine)\n    {slip}"
        in said
    )


def test_it_names_a_module_of_a_built_in_model():
    said = failure("gcn", {"optim.lr": 1e20, "model.batch_norm": False})
    assert "; the first NaN or infinity came from linear in blocks.0.layer" in said

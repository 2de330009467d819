import json
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gnnkit
from gnnkit.core.runs import RunFolder
from tests.plugins.writing import FORWARD_LINE, QUICK, SOUND, flags, layer

TWO_STEPS = QUICK | {"train.batch_size": 4, "train.epochs": 2}


def trained(dataset, forward, **written):
    (run,) = gnnkit.train(layer(f"{forward}\n{SOUND}", **written), dataset, settings=TWO_STEPS)
    return run, RunFolder(run.path).history()


def test_layers_add_up_in_the_training_loss_alone_and_the_page_draws_them(small, cli):
    plain, plain_history = trained(small, "pass")
    run, history = trained(small, "self.add_loss('<b>$x$', torch.tensor([1.5]))")
    assert run.result.weights_id == plain.result.weights_id
    for ours, theirs in zip(history, plain_history, strict=True):
        assert (ours.auxiliary, theirs.auxiliary) == ({"<b>$x$": 3.0}, {})
        assert (ours.train_loss, ours.val_loss) == (pytest.approx(theirs.train_loss + 3), theirs.val_loss)
    assert "auxiliary" not in json.loads((plain.path / "history.json").read_text())[0]

    assert cli("report", "runs", "--out", "page.html").exit_code == 0
    page = Path("page.html").read_text()
    assert "Auxiliary loss: &lt;b&gt;$x$, a line for each run (1 of 2 drawn)" in page
    assert "<b>$x$" not in page


def test_its_gradient_reaches_the_optimiser(small):
    """Adam moves a parameter of constant gradient by the rate at each step."""
    setup = "self.free = nn.Parameter(torch.ones(()))"
    _, history = trained(small, "self.add_loss('free', self.free)", setup=setup)
    steps = -(-len(small.split().train) // 4)
    fallen = history[0].auxiliary["free"] - history[1].auxiliary["free"]
    assert fallen == pytest.approx(2 * steps * 1e-3, rel=1e-3)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("'size', h.square()", "must be one number"),
        ("'size', h.sum().item()", "a float has no gradient"),
        ("h.sum(), 'size'", "takes a name first"),
    ],
)
def test_a_bad_loss_shows_its_line_before_anything_trains(cli, small, call, cause):
    model = layer(f"self.add_loss({call})\n{SOUND}")
    result = cli("train", "--model", model, "--dataset", small.path, *flags(QUICK))
    assert result.exit_code == 2
    assert f"mine.py, line {FORWARD_LINE}: " in result.stderr and cause in result.stderr
    assert not Path("runs").exists()


@given(st.lists(st.booleans(), max_size=6), st.sampled_from([(), (3,), (2, 2)]))
def test_a_masked_mean_is_the_mean_of_the_rows_inside(inside, shape):
    mask = torch.tensor(inside, dtype=torch.bool)
    values = torch.randn(len(mask), *shape, generator=torch.Generator().manual_seed(0))
    expected = values[mask].mean().nan_to_num()
    torch.testing.assert_close(gnnkit.masked_mean(values, mask), expected)
    torch.testing.assert_close(gnnkit.masked_mean(values[mask], None), expected)

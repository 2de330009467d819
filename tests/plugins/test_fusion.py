"""Fusion in whole runs, and `check`'s account of it."""

import json
import re

import pytest
import torch

import gnnkit
from gnnkit.diagnostics.check.check import _probe_data
from gnnkit.ops.lazy.account import accounting
from gnnkit.ops.lazy.kernels import launch, rules
from gnnkit.training import run as running
from gnnkit.training.engines import selection
from tests.plugins.test_whole_models import STEP, model
from tests.plugins.writing import FORWARD_LINE, QUICK, layer

GATE = """
h_j = ops.gather_src(g, h)
gates = self.linear(h_j - ops.gather_dst(g, h)).sigmoid()
{more}
out = ops.aggregate(g, None, ["sum"], at_edge=nn.functional.dropout(gates * h_j, 0.1, self.training))
{last}
return out.squeeze(1), e
"""


def gate(more="", last="", **options):
    return layer(GATE.format(more=more or "pass", last=last or "pass"), **options)


def train(name, data, folder="runs", **settings):
    return gnnkit.train(
        name, data, settings=QUICK | {"train.epochs": 3} | settings, runs_dir=folder, threads=1
    )[0]


def stopped_after_an_epoch(monkeypatch, *arguments):
    save = running._save

    def save_and_stop(*saved):
        save(*saved)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(running, "_save", save_and_stop)
        train(*arguments)


def test_a_fused_run_learns_what_a_plain_one_does_and_says_which_it_was(small):
    with accounting() as account:
        plain = train(gate(), small, **{"train.backend": "torch"})
        assert not account.done
        fused = train(gate(), small)
        assert account.done["kernels"] and account.done["moved maps"]
    assert (fused.result.engine.fusion, plain.result.engine.fusion) == ("kernels", None)
    assert json.loads((fused.path / "run.json").read_text())["engine"]["fusion"] == "kernels"
    assert fused.result.weights_id != plain.result.weights_id
    losses = [[epoch.train_loss for epoch in run.history] for run in (fused, plain)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_a_fused_run_resumes_and_scores_bit_for_bit(small, monkeypatch):
    whole = train(name := gate(), small)
    stopped_after_an_epoch(monkeypatch, name, small, "other")
    resumed = train(name, small, "other")
    assert resumed.result.weights_id == whole.result.weights_id and not resumed.result.notes
    with accounting() as account:
        assert gnnkit.evaluate(whole.path, model=name, dataset=small)[0].value == whole.result.test
    assert account.done["kernels"]


@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_a_run_from_before_fusion_resumes_and_scores_without_it(small, monkeypatch, tmp_path, is_elsewhere):
    with monkeypatch.context() as patch:
        patch.setattr(selection, "may_fuse", lambda model: False)
        whole = train(name := gate(), small)
        stopped_after_an_epoch(monkeypatch, name, small, "other")
    (file,) = tmp_path.glob("other/**/run.json")
    info = json.loads(file.read_text())
    del info["engine"]["fusion"], info["engine"]["why_unfused"]
    info["environment"]["versions"]["gnnkit"] += "a" * is_elsewhere
    file.write_text(json.dumps(info))
    with accounting() as account:
        resumed = train(name, small, "other")
        assert gnnkit.evaluate(resumed.path, model=name, dataset=small)[0].value == whole.result.test
    assert resumed.result.weights_id == whole.result.weights_id and not account.done


def test_fusion_is_used_only_where_it_was_compared(small):
    run = train(name := gate(), small, **{"train.epochs": 1})
    with accounting() as account:
        gnnkit.load_model(run.path, model=name)(
            next(gnnkit.load_batches(run, data_dir=small.path.parents[1])).graph
        )
        file = run.path / "run.json"
        file.write_text(file.read_text().replace(torch.__version__.partition("+")[0], "1.0"))
        (score,) = gnnkit.evaluate(run.path, model=name, dataset=small)
    assert not account.done and score.value == pytest.approx(run.result.test, rel=1e-4)


def test_differences_that_a_moved_map_would_round_away_train_plain(small):
    forward = "x = h + 1e7\nm = self.linear(x[g.src] - x[g.dst]).tanh()\nreturn h.index_add(0, g.dst, m), e"
    assert (
        "differ from the reference"
        in train(layer(forward), small, **{"train.epochs": 1}).result.engine.why_unfused
    )


def test_a_wrong_kernel_is_found_out_before_training(small, monkeypatch, caplog):
    monkeypatch.setitem(rules.RULES, "sigmoid", (rules.sigmoid, lambda g, y, a: g * y))
    monkeypatch.setattr(launch, "_compiled", launch._compiled.__wrapped__)
    engine = train(gate(), small).result.engine
    assert engine.fusion is None and "differ from the reference: the gradient of" in engine.why_unfused
    assert f"Training without fusion, since {engine.why_unfused}" in caplog.text


def test_a_layer_that_fusion_cannot_follow_trains_plain(small):
    engine = train(gate(last="gates.requires_grad and gates.retain_grad()"), small).result.engine
    assert engine.fusion is None and f"mine.py, line {FORWARD_LINE + 4}" in engine.why_unfused


def test_the_comparison_leaves_a_layers_python_state_alone(small):
    first_batch = "self.seen += 1\nif self.seen == 1: self.linear.bias.data.fill_(9)"
    run = train(name := gate(first_batch, setup="self.seen = 0"), small)
    plain = train(name, small, **{"train.backend": "torch"})
    assert run.result.engine.fusion == "kernels"
    assert run.history[-1].train_loss == pytest.approx(plain.history[-1].train_loss, rel=1e-3)


def test_a_linear_map_of_edge_types_is_taken_on_their_table(tmp_path):
    forward = "m = (h[g.src] + self.linear(e)).relu()\nreturn h.index_add(0, g.dst, m), e"
    typed, settings = _probe_data(tmp_path, False, False), {"model.edge_features": True}
    with accounting() as account:
        fused = train(name := layer(forward), typed, **settings)
    plain = train(name, typed, **settings | {"train.backend": "torch"})
    assert account.done["moved maps"] and not account.done["edge products"] and not account.seconds
    assert fused.history[-1].train_loss == pytest.approx(plain.history[-1].train_loss, rel=1e-3)


def test_a_layer_of_dgl_is_left_alone(small):
    pytest.importorskip("dgl")
    run = train("dgl.nn:SAGEConv", small, **{"model.args.aggregator_type": "mean", "train.epochs": 1})
    assert (run.result.engine.fusion, run.result.engine.why_unfused) == (None, None)


def test_a_whole_model_is_fused(small):
    forward = (
        "h, _ = self.encode(g)\nh = h.index_add(0, g.dst, self.step(h[g.src]).relu())\nreturn self.head(g, h)"
    )
    with accounting() as account:
        assert train(model(forward, STEP), small, **{"model.layers": 4}).result.engine.fusion == "kernels"
    assert account.done["moved maps"] and not account.seconds


def test_check_says_what_was_fused_and_gives_each_fall_back_its_line_its_share_and_a_remedy():
    checks = gnnkit.check(gate("gates = gates**3"), settings={"model.width": 16, "model.layers": 2})
    (fused,), (left,) = (
        [each.detail for each in checks if each.name == name] for name in ("fusion", "fall-back")
    )
    assert fused == "a step has 4 generated kernels, 2 linear maps moved to the nodes"
    assert left.startswith(f"mine.py, line {FORWARD_LINE + 2}: pow is left to torch")
    assert 0 < int(re.search(r"takes (\d+)% of the step", left)[1]) < 100
    assert "as a product" in left and left.endswith("gates = gates**3")

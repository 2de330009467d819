"""Whole runs on the captured engine: they repeat, resume, and move between the GPU and the CPU."""

import itertools
import json
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

import gnnkit
from gnnkit.core.errors import Stopped
from gnnkit.core.runs import EngineChoice, RunFolder
from gnnkit.training import loop
from tests.scores.tables import dots, imported
from tests.training.test_repeatable import outcome

pytestmark = pytest.mark.usefixtures("device")
EXAMPLES = Path(__file__).parents[2] / "examples"


@contextmanager
def stopped_at(step):
    real, steps = loop.seed_torch, itertools.count(1)

    def signalling(*arguments):
        if next(steps) == step:
            signal.raise_signal(signal.SIGINT)
        real(*arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(loop, "seed_torch", signalling)
        yield


@contextmanager
def on_the_cpu():
    """With `cpu=True`. It also takes the stand-in away, and makes the CPU another machine."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gnnkit.training.engines.selection.capturer_for", lambda device: None)
        patch.setattr("gnnkit.training.runtime._processor", lambda: "another processor")
        yield


@pytest.mark.parametrize("model", ["pna", "gatedgcn-e", "gcn"])
def test_a_run_repeats_and_resumes_bit_for_bit(train, model):
    whole = train(model, runs_dir="whole")
    assert whole.result.engine == RunFolder(whole.path).info().engine == EngineChoice("captured")
    for steps in (2, 5):
        with stopped_at(steps):
            train(model)
    resumed = train(model)
    assert outcome(resumed) == outcome(whole)
    assert (resumed.result.engine, resumed.result.notes) == (EngineChoice("captured"), ())


def test_auxiliary_losses_are_logged_as_in_an_eager_run_and_outlast_a_stop(train):
    def logged(**options):
        run = train(f"{EXAMPLES}/auxiliary_loss.py:SparseGates", settings={"model.dropout": 0.0}, **options)
        return run.result.engine.name, [
            each.auxiliary["open gates"] for each in RunFolder(run.path).history()
        ]

    engine, whole = logged(runs_dir="whole")
    assert engine == "captured"
    with stopped_at(6):
        logged()
    assert logged() == ("captured", whole)
    with on_the_cpu():
        assert logged(cpu=True, runs_dir="cpu") == ("eager", pytest.approx(whole, rel=1e-2))


def test_a_run_scores_as_on_the_cpu_and_its_checkpoint_opens_on_both(train):
    options = {"model": "gcn", "settings": {"model.dropout": 0.0, "model.batch_norm": False}}
    here = train(**options)
    with on_the_cpu():
        there = train(**options, cpu=True, runs_dir="cpu")
    assert (here.result.engine.name, there.result.engine) == ("captured", EngineChoice())
    assert here.result.val_last_epoch == pytest.approx(there.result.val_last_epoch, rel=1e-3)
    for run, cpu in itertools.product((here, there), (False, True)):
        assert gnnkit.evaluate(run.path, cpu=cpu)[0].value == pytest.approx(run.result.test, rel=1e-4)
        assert gnnkit.evaluate(run.path, split="val", cpu=cpu)[0].value == pytest.approx(
            run.result.val, rel=1e-4
        )


@pytest.mark.parametrize(("first", "second"), [("captured", "eager"), ("eager", "captured")])
def test_a_stopped_run_moves_between_devices_and_notes_it(train, first, second):
    def on(engine, **options):
        settings = {"model.dropout": 0.0, "model.batch_norm": False, "optim.lr": 0.02}
        if engine == "captured":
            return train("gcn", settings=settings, **options)
        with on_the_cpu():
            return train("gcn", settings=settings, cpu=True, **options)

    with stopped_at(6):
        on(first)
    moved, whole = on(second).result, on(first, runs_dir="whole").result
    assert moved.engine.name == first
    assert moved.notes[-1] == f"was resumed with its engine {second}, not {first}"
    assert moved.val_last_epoch == pytest.approx(whole.val_last_epoch, rel=1e-3)


def test_the_command_says_which_engine_it_took(cli, command):
    result = cli(*command, "--json")
    assert "Engine: captured" in result.stderr
    (run,) = json.loads(result.stdout)["runs"]
    assert json.loads(Path(run["path"], "result.json").read_text())["engine"]["name"] == "captured"


@pytest.mark.parametrize("precision", ["tf32", "bf16"])
def test_a_lower_precision_is_used_and_recorded(gpu, train, precision):
    wide = {"model.width": 64, "model.dropout": 0.0}
    full, lower = (
        train("gcn", settings=wide | {"train.precision": each}).result for each in ("float32", precision)
    )
    assert (lower.settings["train.precision"], lower.engine.name) == (precision, "captured")
    assert lower.weights_id != full.weights_id
    assert lower.val_last_epoch == pytest.approx(full.val_last_epoch, rel=0.1)


def test_double_targets_and_filled_inputs_train_as_in_an_eager_run(train):
    steps = range(60)
    graphs = {"time": [1.7e9 + 1.5 * k for k in steps], "tiny": [1e-50 * (k % 7) for k in steps]}
    dataset = imported(dots(graphs, ["", *(1e9 + k for k in steps[1:])]), ["time", "tiny"])
    captured = train("gcn", dataset, {"model.dropout": 0.0}).result
    with on_the_cpu():
        eager = train("gcn", dataset, {"model.dropout": 0.0}, cpu=True, runs_dir="eager").result
    assert (captured.engine.name, eager.engine.name) == ("captured", "eager")
    assert captured.val_details == pytest.approx(eager.val_details, rel=0.02, abs=0)

"""The same command gives the same weights, whatever happens in between."""

import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import gnnkit
from gnnkit.core.errors import Stopped
from gnnkit.core.runs import RunFolder, find_runs
from gnnkit.training.engines.eager import EagerEngine
from tests.molecules import molecules


def outcome(run):
    result, history = run.result, RunFolder(run.path).history()
    losses = [(epoch.epoch, epoch.train_loss, epoch.val_loss) for epoch in history]
    return result.weights_id, result.best_epoch, result.test, result.test_last_epoch, losses


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def signal_at_step(monkeypatch, step, signal_number):
    real, steps = EagerEngine.step, itertools.count(1)

    def signalling(engine, batch):
        if next(steps) == step:
            signal.raise_signal(signal_number)
        return real(engine, batch)

    monkeypatch.setattr(EagerEngine, "step", signalling)


@pytest.mark.parametrize("threads", [1, 2])
def test_the_same_seed_gives_the_same_weights(train, threads):
    first = train(runs_dir="first", threads=threads)
    torch.rand(3)
    assert outcome(train(runs_dir="second", threads=threads)) == outcome(first)
    assert train(seed=1).result.weights_id != first.result.weights_id


def test_training_leaves_the_callers_state_alone(train):
    state, threads, handler = torch.get_rng_state(), torch.get_num_threads(), signal.getsignal(signal.SIGINT)
    train(threads=2)
    assert torch.equal(torch.get_rng_state(), state)
    assert (torch.get_num_threads(), signal.getsignal(signal.SIGINT)) == (threads, handler)


def test_a_finished_run_is_skipped_and_left_as_it_is(train):
    first = train()
    before = contents("runs")
    again = train()
    assert (first.skipped, again.skipped) == (False, True)
    assert again.result.weights_id == first.result.weights_id
    assert contents("runs") == before


def test_test_targets_change_no_weight(train):
    plain, shifted = train().result, train(dataset=molecules("shifted", test_shift=5)).result
    assert (shifted.weights_id, shifted.best_epoch, shifted.val) == (
        plain.weights_id,
        plain.best_epoch,
        plain.val,
    )
    assert shifted.test != plain.test


def test_the_epoch_is_chosen_on_validation_and_the_last_is_kept(train):
    run = train(epochs=12, settings={"optim.lr": 0.3})
    scores = [epoch.val for epoch in RunFolder(run.path).history()]
    assert run.result.best_epoch == scores.index(min(scores)) + 1 < 12
    assert gnnkit.evaluate(run.path, split="val")[0].value == min(scores) == run.result.val
    assert gnnkit.evaluate(run.path)[0].value == run.result.test
    assert gnnkit.evaluate(run.path, checkpoint="last")[0].value == run.result.test_last_epoch


@pytest.mark.parametrize(
    ("step", "signal_number"),
    [(1, signal.SIGINT), (4, signal.SIGTERM), (6, signal.SIGINT), (12, signal.SIGTERM)],
)
def test_a_signal_saves_and_stops(train, cli, command, monkeypatch, step, signal_number):
    whole = train(runs_dir="whole")
    with monkeypatch.context() as patch:
        signal_at_step(patch, step, signal_number)
        stopped = cli(*command)
    assert stopped.exit_code == 128 + signal_number
    assert "the same command resumes it" in stopped.stderr
    assert not find_runs(["runs"])[0].finished

    real, taken = EagerEngine.step, []
    monkeypatch.setattr(EagerEngine, "step", lambda *arguments: taken.append(1) or real(*arguments))
    assert outcome(train()) == outcome(whole)
    assert len(taken) == 12 - step


def test_a_resumed_run_keeps_its_thread_count(train, monkeypatch):
    whole = train(runs_dir="whole", threads=2)
    with monkeypatch.context() as patch, pytest.raises(Stopped):
        signal_at_step(patch, 5, signal.SIGINT)
        train(threads=2)
    resumed = train(threads=1)
    assert resumed.result.environment.threads == 2
    assert outcome(resumed) == outcome(whole)


def test_a_stay_on_other_hardware_is_noted_after_the_run_has_come_back(train, monkeypatch):
    for processor in ("first", "second"):
        with monkeypatch.context() as patch, pytest.raises(Stopped):
            patch.setattr("gnnkit.training.runtime._processor", lambda name=processor: name)
            signal_at_step(patch, 2, signal.SIGINT)
            train()
    monkeypatch.setattr("gnnkit.training.runtime._processor", lambda: "first")
    (note,) = train().result.notes
    assert "hardware second, not first" in note


# Forks a child for each n, which is killed just before its n-th fsync: before or after every rename.
KILL_AT_EACH_WRITE = """
import itertools, os, signal, sys
import torch._dynamo
import gnnkit.training.loop, gnnkit.training.run
from gnnkit.cli.app import build_app

def train(folder):
    build_app()([*sys.argv[1:], "--runs-dir", folder], standalone_mode=False)

gnnkit.training.loop._WORK_PER_SAVE = 0
train("whole")
for n in itertools.count(1):
    if not os.fork():
        calls = itertools.count(1)
        os.fsync = lambda _: next(calls) == n and os.kill(os.getpid(), signal.SIGKILL)
        train(f"killed/{n}")
        os._exit(0)
    if not os.WIFSIGNALED(os.wait()[1]):
        break
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_run_killed_at_any_write_resumes_to_the_same_weights(train, command):
    subprocess.run([sys.executable, "-c", KILL_AT_EACH_WRITE, *command], check=True, capture_output=True)
    whole, folders = train(runs_dir="whole"), list(Path("killed").iterdir())
    assert whole.skipped and len(folders) > 20
    assert list(Path("killed").rglob("*.partial"))
    for folder in folders:
        assert outcome(train(runs_dir=folder)) == outcome(whole)
    assert not list(Path("killed").rglob("*.partial"))


def test_eval_in_a_new_process_gives_the_same_score(train):
    run = train()
    printed = subprocess.run([sys.executable, "-m", "gnnkit", "eval", "runs", "--json"], capture_output=True)
    assert json.loads(printed.stdout)["results"][0]["value"] == run.result.test


def test_the_fused_and_the_plain_path_train_alike(train):
    fused, plain = (train("gcn", backend=backend).result for backend in ("auto", "torch"))
    assert fused.val_last_epoch == pytest.approx(plain.val_last_epoch, rel=0.02)
    assert fused.weights_id != plain.weights_id

"""Bad input exits with 2, names the file and the cause, and destroys nothing."""

import errno
import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import torch

from gnnkit.core.files import sole_writer
from gnnkit.core.runs import find_runs
from gnnkit.data.records import Split
from gnnkit.training import checkpoint
from gnnkit.training.engines.eager import EagerEngine
from tests.data.builders import graphs_of, stored
from tests.molecules import molecules
from tests.training.test_repeatable import contents, outcome, signal_at_step


def assert_refused(result, *phrases):
    assert result.exit_code == 2, result.stderr
    assert "Traceback" not in result.stderr
    for phrase in phrases:
        assert str(phrase) in result.stderr


def flip_last_byte(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


DAMAGE = {
    "missing": (Path.unlink, "No such file|missing"),
    "truncated": (lambda path: path.write_bytes(path.read_bytes()[:-9]), "truncated"),
    "empty": (lambda path: path.write_bytes(b""), "truncated"),
    "altered": (flip_last_byte, "altered"),
    "altered header": (
        lambda path: path.write_bytes(path.read_bytes().replace(b'seed\\":41', b'seed\\":42')),
        "altered",
    ),
}


@pytest.fixture
def stopped(cli, command, monkeypatch):
    with monkeypatch.context() as patch:
        signal_at_step(patch, 6, signal.SIGTERM)
        cli(*command)
    return find_runs(["runs"])[0]


def assert_damage_is_refused(cli, path, damage, *commands):
    spoil, causes = DAMAGE[damage]
    spoil(path)
    before = contents("runs")
    for command in commands:
        result = cli(*command)
        assert_refused(result, path.name)
        assert any(cause in result.stderr for cause in causes.split("|"))
    assert contents("runs") == before


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_of_a_finished_run(cli, command, train, damage):
    assert_damage_is_refused(cli, train().path / "best.safetensors", damage, command, ["eval", "runs"])


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_of_a_stopped_run(cli, command, stopped, damage):
    assert_damage_is_refused(cli, stopped.checkpoint_file("last"), damage, command)


@pytest.mark.parametrize("damage", ["missing", "truncated", "altered"])
def test_a_damaged_shard(cli, command, data, damage):
    assert_damage_is_refused(cli, data.path / data.manifest.shards[0].file, damage, command)


def test_an_edited_manifest_is_not_trained_on_under_its_old_id(cli, command, data):
    path = data.path / "manifest.json"
    path.write_text(path.read_text().replace('"mae"', '"rmse"'))
    assert_refused(cli(*command), "manifest.json", "altered")


def test_the_checkpoint_of_another_run(cli, train):
    first, second = train(seed=1).path, train(seed=2).path
    (first / "best.safetensors").write_bytes((second / "best.safetensors").read_bytes())
    assert_refused(cli("eval", first), "best.safetensors", "checksum")


def test_a_newer_result(cli, command, train):
    path = train().path / "result.json"
    path.write_text(json.dumps({"format_version": 99}))
    for arguments in (command, ["eval", "runs"], ["info", path.parent]):
        assert_refused(cli(*arguments), "result.json", "format version 99", "upgrade")


def test_a_newer_checkpoint(cli, command, stopped, monkeypatch):
    monkeypatch.setattr(checkpoint, "FORMAT_VERSION", 0)
    assert_refused(cli(*command), "last.safetensors", "format version 1 is newer")


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["--model", "pnaa"], "Did you mean 'pna'?"),
        (["--dataset", "zinck"], "zinc"),
        (["--set", "model.layer=3"], "Did you mean 'model.layers'?"),
        (["--set", "lr=0.1"], "Did you mean 'optim.lr'?"),
        (["--set", "model.args.tower=2"], "Did you mean 'model.args.towers'?"),
        (["--set", "model.layers=many"], "model.layers cannot be 'many'"),
        (["--set", "model.layers=0"], ">= 1"),
        (["--set", "optim.lr=nan"], "finite"),
        (["--set", "model.readout=average"], "Choose from"),
        (["--set", "model.aggregators=mean,median"], "median"),
        (["--set", "model.width=11"], "5 towers do not divide"),
        (["--set", "optim.milestones=5"], "no effect"),
        (["--set", "train.metric=accuracy"], "does not suit numbers"),
        (["--set", "train.epochs=4"], "contradicts"),
        (["--set", "width"], "KEY=VALUE"),
        (["--recipe", "v2"], "Choose from: default"),
        (["--params", "lots"], "such as 100k"),
        (["--seeds", "1,1"], "distinct"),
        (["--seeds", "1;2"], "whole numbers"),
        (["--seed", "1", "--seeds", "2"], "not both"),
        (["--backend", "jax"], "Choose from"),
        (["--config", "absent.toml"], "absent.toml"),
        (["--gpu", "0", "--cpu"], "not both"),
    ],
)
def test_wrong_usage_leaves_nothing_behind(cli, command, arguments, phrase):
    assert_refused(cli(*command, *arguments), phrase)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("text", "phrase"), [("[optim]\nlr = = 1", "line 2"), ("[optim]\nlrr = 1", "'optim.lr'")]
)
def test_a_bad_config_is_named(cli, command, text, phrase):
    Path("mine.toml").write_text(text)
    assert_refused(cli(*command, "--config", "mine.toml"), "mine.toml", phrase)


def test_a_gpu_that_is_not_there(cli, command):
    assert_refused(cli(*command, "--gpu", torch.cuda.device_count()), "--gpu", "--cpu")


def test_a_second_process_on_the_same_run(cli, command, stopped):
    with sole_writer(stopped.path):
        before = contents("runs")
        assert_refused(cli(*command), stopped.path.name, "another process")
        assert contents("runs") == before


def test_a_full_disk_keeps_the_last_save(cli, command, train, stopped, monkeypatch):
    def no_room(descriptor):
        raise OSError(errno.ENOSPC, "full")

    before = contents("runs")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", no_room)
        assert_refused(cli(*command), "last.safetensors", "No space left on device")
    assert contents("runs") == before
    assert outcome(train()) == outcome(train(runs_dir="whole"))


def test_a_nan_loss_fails_that_run_and_names_the_step(cli, command, monkeypatch):
    real, steps = EagerEngine.step, []

    def poisoned(engine, batch):
        steps.append(batch)
        if len(steps) == 7:
            next(engine.network.parameters()).data.fill_(torch.nan)
        return real(engine, batch)

    monkeypatch.setattr(EagerEngine, "step", poisoned)
    result = cli(*command, "--seeds", "1,2", "--json")
    assert result.exit_code == 1
    assert "seed-1: the loss turned NaN at step 3 of epoch 2" in result.stderr
    assert [run["seed"] for run in json.loads(result.stdout)["runs"]] == [2]
    gate = cli("eval", "runs", "--max", "1000")
    assert gate.exit_code == 1 and "NaN at step 3" in gate.stderr


def test_eval_needs_a_finished_run_and_its_data(cli, train, stopped):
    assert_refused(cli("eval", "nowhere"), "nowhere", "no such folder")
    assert_refused(cli("eval", "runs"), "unfinished")
    train()
    assert_refused(cli("eval", "runs", "--data-dir", "elsewhere"), "molecules@", "--data-dir")


def test_eval_on_other_data_needs_the_same_schema(cli, train):
    own = train().result.test
    molecules("other", seed=1)
    assert (
        json.loads(cli("eval", "runs", "--dataset", "other", "--json").stdout)["results"][0]["value"] != own
    )
    cli("generate", "cluster", "--n", "2", "--workers", "1")
    assert_refused(cli("eval", "runs", "--dataset", "cluster"), "schema", "field 'x'")


def test_eval_warns_when_other_data_is_the_training_set_split_anew(cli, train, data):
    train()
    stored(
        graphs_of(data),
        data.schema,
        [Split(np.arange(20, 80), np.arange(10), np.arange(10, 20))],
        name="again",
    )
    warned = cli("eval", "runs", "--dataset", "again")
    assert warned.exit_code == 0 and "trained on 10 of the 10 graphs in the test split" in warned.stderr
    assert "warning" not in cli("eval", "runs", "--dataset", data.name).stderr


def test_eval_refuses_a_plug_in_for_runs_that_have_none(cli, train):
    train()
    assert_refused(cli("eval", "runs", "--model", "mine.py:Mine"), "--model has no effect")

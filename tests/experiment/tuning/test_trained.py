"""Searches whose trials really train."""

import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import gnnkit
from gnnkit.batching.parts import Parts
from gnnkit.core.runs import RunFolder
from tests.cluster.commands import eventually
from tests.experiment.sweep.small import (
    halted_process,
    outcome,
    search_study,
    small_dataset,
    start,
    write_study,
)
from tests.experiment.test_protocols import FOLDS, pairs

TINY = "[set]\ntrain.epochs = 3\nmodel.layers = 1\nmodel.width = 4"
FATED = """
from torch import nn
from gnnkit import Layer

class Fated(Layer):
    def __init__(self, ctx, *, fate: str = "live"):
        super().__init__()
        self.linear, self.fate = nn.Linear(ctx.d_in, ctx.d_out), fate

    def forward(self, g, h, e):
        if self.fate == "starve":
            raise MemoryError
        return self.linear(h) * (float("nan") if self.fate == "diverge" else 1), e
"""


def results(sweep):
    return [RunFolder(run.path).result() for run in sweep.runs]


@pytest.mark.parametrize("folds", [1, 2])
def test_test_targets_change_no_trial_winner_or_weight(folds, monkeypatch):
    read, for_scoring = [], Parts.for_scoring
    monkeypatch.setattr(Parts, "for_scoring", lambda *args: read.append(args[1]) or for_scoring(*args))
    same_test = [FOLDS[0], replace(FOLDS[0], train=FOLDS[0].val, val=FOLDS[0].train)][:folds]
    write_study('models = ["gcn"]\n[search]\ntrials = 5\nstop_after = 1', TINY)
    found = []
    for shifted in ((), FOLDS[0].test):
        pairs(shifted, "small", same_test)
        found.append(results(gnnkit.sweep("study.toml", jobs=1)))
    before, after = (
        [(r.spec.settings, r.spec.search.bars, r.epochs, r.val, r.weights_id) for r in each] for each in found
    )
    assert before == after
    finals = 1 if folds == 1 else 3 * folds
    assert [r.test is None for r in found[0]] == [True] * 5 * folds + [False] * finals
    assert read.count("test") == 2 * finals
    assert found[0][-1].test != found[1][-1].test


def test_a_search_is_the_same_on_one_worker_on_two_and_after_a_kill():
    """Two workers take TPE's first wave. One halts in its trial, and the other gets ahead of it."""
    small_dataset()
    gnnkit.sweep(search_study(4, "[41]"), jobs=1, runs_dir="one")
    shutil.copytree("one", "two")
    gnnkit.sweep(search_study(9, "[41]"), jobs=1, runs_dir="one")

    Path("halt").touch()
    sweep = start("sweep", "study.toml", "--jobs", 2, "--runs-dir", "two")
    eventually(lambda: len(list(Path("two").rglob("trial-*/result.json"))) == 7 or sweep.poll() is not None)
    sweep.kill()
    sweep.communicate()
    assert halted_process()
    assert sweep.returncode == -signal.SIGKILL
    resumed = gnnkit.sweep("study.toml", jobs=1, runs_dir="two")
    assert sorted(run.state for run in resumed.runs if run.trial) == ["skipped"] * 7 + ["trained"] * 2
    assert outcome("two") == outcome("one")


def test_trials_that_fail_count_and_a_finished_search_needs_neither_torch_nor_optuna(cli):
    pairs(name="small", folds=FOLDS[:1])
    Path("fated.py").write_text(FATED)
    space = '[search.space]\nmodel.args.fate = ["starve", "diverge", "live"]'
    write_study(f'models = ["fated.py:Fated"]\nseeds = [1, 2]\n[search]\ntrials = 3\n{space}', TINY)
    sweep = gnnkit.sweep("study.toml", jobs=1)
    (winner,) = sweep.winners
    assert (winner.settings, winner.trials, winner.lost_by_failing) == ({"model.args.fate": "live"}, 3, 2)
    assert sweep.failures == []
    trials = {run.grid["model.args.fate"]: run for run in sweep.runs if run.trial}
    assert "out of memory" in trials["starve"].detail
    assert "NaN" in trials["diverge"].detail
    first_seed = RunFolder(winner.paths[0]).result()
    assert first_seed.weights_id == RunFolder(trials["live"].path).result().weights_id
    assert first_seed.spec.search.vals == tuple(run.val for run in trials.values())

    refused = cli("eval", trials["live"].path, "--model", "fated.py:Fated")
    assert (refused.exit_code, "never scored on test data" in refused.stderr) == (2, True)
    shown = cli("info", trials["live"].path).stdout
    assert ("val mae" in shown, "test mae" in shown) == (True, False)

    command = [sys.executable, "-X", "importtime", "-m", "gnnkit", "sweep", "study.toml", "--json"]
    again = subprocess.run(command, capture_output=True, text=True, check=True)
    assert [run["state"] for run in json.loads(again.stdout)["runs"]] == ["skipped"] * 5
    imported = {line.rpartition("|")[2].strip() for line in again.stderr.splitlines()}
    assert "gnnkit.experiment.tuning.tuner" in imported
    assert not {"torch", "optuna"} & imported

"""What every cluster must get through."""

import os
import signal
from pathlib import Path

import gnnkit
from tests.cluster.commands import eventually
from tests.experiment.sweep.small import (
    finish,
    halted_process,
    outcome,
    scores,
    small_dataset,
    start,
    write_study,
)

# Quotes, spaces and `$` must reach a job script as text.
RUNS = "it's $(my) runs"


def halted_sweep(on, seeds="[41]"):
    """A sweep, one of whose workers has saved its first epoch and now waits; and that worker's id."""
    small_dataset()
    study = write_study(f'models = ["halting.py:Halting"]\nseeds = {seeds}')
    alone = scores(run.path for run in gnnkit.sweep(study, jobs=1, runs_dir="alone").runs)
    Path("halt").touch()
    sweep = start("sweep", study, "--on", on, "--runs-dir", RUNS)
    worker = eventually(lambda: halted_process() or sweep.poll() is not None)
    assert sweep.poll() is None, Path("log").read_text()
    return sweep, worker, alone


def assert_same_runs(sweep, alone):
    runs = finish(sweep)["runs"]
    assert {run["state"] for run in runs} == {"trained"}
    assert scores(run["path"] for run in runs) == alone


def logs():
    return "".join(path.read_text() for path in [Path("log"), *Path(RUNS).glob(".slurm/*.out")])


def killed_worker_loses_nothing(on):
    sweep, worker, alone = halted_sweep(on, "[41, 95]")
    assert "running" in {run.state for run in gnnkit.sweep("study.toml", status=True, runs_dir=RUNS).runs}
    Path("halting.py").write_text("An edit must not reach the runs that are under way.")
    os.kill(worker, signal.SIGKILL)
    assert_same_runs(sweep, alone)
    assert "Resuming" in logs()


def failed_run_stops_no_other(on):
    small_dataset()
    study = write_study('models = ["halting.py:Halting"]\ngrid.model.args.fate = ["raise", "live"]')
    runs = finish(start("sweep", study, "--on", on), status=1)["runs"]
    assert [run["state"] for run in runs] == ["failed", "trained"]
    assert "line 18: KeyError: 'a late slip'" in runs[0]["detail"]


def search_equals_the_local_one(on):
    """Three baselines and a plug-in get 12 trials on each of two datasets, and one worker is killed."""
    small_dataset()
    gnnkit.generate("pattern", n=8, alias="other", workers=1)
    models = 'models = ["gcn", "gin", "graphsage", "halting.py:Halting"]'
    search = "[search]\ntrials = 12\nstop_after = 2"
    study = write_study(f"{models}\nseeds = [41, 95]\n{search}", datasets=["small", "other"])
    gnnkit.sweep(study, jobs=1, runs_dir="alone")
    Path("halt").touch()
    sweep = start("sweep", study, "--on", on, "--runs-dir", RUNS)
    worker = eventually(lambda: halted_process() or sweep.poll() is not None)
    assert sweep.poll() is None, Path("log").read_text()
    os.kill(worker, signal.SIGKILL)
    winners = finish(sweep, seconds=3600)["winners"]
    assert [(each["trials"], len(each["paths"])) for each in winners] == [(12, 2)] * 8
    assert outcome(RUNS) == outcome("alone")


def generation_equals_the_local_one(on):
    request = ["generate", "tsp", "--n", 2, "--solver", "builtin", "--set=min_nodes=30", "--set=max_nodes=40"]
    here = finish(start(*request, "--workers", 1, "--data-dir", "here"))
    there = finish(start(*request, "--on", on, "--workers", 2))
    assert (there["content_id"], there["graphs"]["total"]) == (here["content_id"], 4)

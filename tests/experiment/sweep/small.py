"""A small dataset, and layers that misbehave when a test tells them to."""

import json
import subprocess
import sys
from pathlib import Path

import gnnkit

# It halts once, well into its training, in whichever process first finds the file `halt`.
HALTING = """
import os, time
from pathlib import Path
from torch import nn
from gnnkit import Layer, ops

HERE = Path(__file__).parent

class Halting(Layer):
    def __init__(self, ctx, *, fate: str = "live"):
        super().__init__()
        self.linear, self.fate, self.steps = nn.Linear(ctx.d_in, ctx.d_out), fate, 0

    def forward(self, g, h, e):
        self.steps += self.training
        if self.steps == 4 and self.training:
            if self.fate == "raise":
                raise KeyError("a late slip")
            try:
                (HERE / "halt").rename(HERE / f"halted-{os.getpid()}")
            except FileNotFoundError:
                pass
            while (HERE / f"halted-{os.getpid()}").exists():
                time.sleep(0.1)
        return self.linear(h + ops.propagate(g, h, reduce="mean")), e
"""

SETTINGS = """
[set]
"train.epochs" = 5
"train.batch_size" = 4
"model.layers" = 1
"model.width" = 8
"""


def small_dataset(data_dir=None):
    return gnnkit.generate("cluster", n=8, alias="small", workers=1, data_dir=data_dir)


def write_study(text, settings=SETTINGS, datasets=("small",)):
    Path("halting.py").write_text(HALTING)
    Path("study.toml").write_text(f"datasets = {json.dumps(datasets)}\n{text}\n{settings}")
    return "study.toml"


def halted_process():
    return next((int(path.name.removeprefix("halted-")) for path in Path().glob("halted-*")), None)


def start(*arguments):
    """The command in a process of its own, with its log in the file `log`."""
    with Path("log").open("a") as log:
        command = [sys.executable, "-m", "gnnkit", *map(str, arguments), "--json"]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log)


def finish(process, status=0, seconds=900):
    printed = process.communicate(timeout=seconds)[0]
    assert process.returncode == status, Path("log").read_text()
    return json.loads(printed) if printed else None


def scores(paths):
    """What must not depend on where, or in how many goes, each run was trained."""
    results = [json.loads((Path(path) / "result.json").read_text()) for path in paths]
    return [(each["run_id"], each["weights_id"], each["val"], each["test"]) for each in results]


def search_study(trials, seeds):
    """TPE with early stopping. The trials after the fourth depend on the scores of the first four."""
    search = f"[search]\ntrials = {trials}\nstop_after = 2"
    return write_study(f'models = ["halting.py:Halting"]\nseeds = {seeds}\n{search}')


def outcome(runs_dir):
    """Of a finished search: each run's settings, epochs, weights and scores, and the report's rows."""
    runs = gnnkit.sweep("study.toml", status=True, runs_dir=runs_dir).runs
    assert {run.state for run in runs} == {"done"}
    table = [(row.model, row.changes, row.scores) for row in gnnkit.report(runs_dir).rows]
    return [(run.trial, run.grid, run.detail) for run in runs], scores(run.path for run in runs), table

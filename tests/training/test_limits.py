"""What would run until the memory or the disk ends is refused in a sentence."""

import resource
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.training.test_bad_input import assert_refused

AXES = ["model.layers", "model.width", "optim.patience", "optim.warmup", "optim.lr", "optim.clip"]
AXES += ["optim.min_lr", "optim.weight_decay", "train.batch_size", "train.epochs"]


def test_a_grid_of_ten_billion_points(cli, data):
    grid = "".join(f'"{axis}" = {list(range(1, 11))}\n' for axis in AXES)
    Path("study.toml").write_text(f'datasets = ["{data.name}"]\nmodels = ["gcn"]\n[grid]\n{grid}')
    assert_refused(
        cli("sweep", "study.toml"), "study.toml", "10,000,000,000 points, and the limit is 100,000"
    )


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (["--params", "100000M"], "limit of 1,000,000,000"),
        (["--set", "model.params=100000000000"], "limit of 1,000,000,000"),
        (["--set", "model.layers=100000"], "<= 2000"),
        (["--set", "model.width=40000"], "does not fit in memory"),
    ],
)
def test_a_job_beyond_the_limits(cli, data, options, phrase):
    assert_refused(cli("train", "--model", "gcn", "--dataset", data.name, *options), phrase)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (["--params", "200k"], "can train 100,000"),
        (["--set", "model.layers=30"], "100,000 parameters at the most"),
    ],
)
def test_the_limit_follows_the_memory(cli, data, monkeypatch, options, phrase):
    monkeypatch.setattr("gnnkit.models.build.usable_memory", lambda: 1_600_000)
    wide = [] if "--params" in options else ["--set", "model.width=100"]
    assert_refused(cli("train", "--model", "gcn", "--dataset", data.name, *wide, *options), phrase)


@pytest.mark.parametrize("form", ["pyg", "tu", "dgl"])
def test_an_export_that_the_disk_cannot_hold(cli, data, form):
    pytest.importorskip({"pyg": "torch_geometric", "tu": "numpy", "dgl": "dgl"}[form])
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        result = cli("export", data.name, "--format", form, "--out", "exported")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert_refused(result, "exported", "cannot write")
    assert not Path("exported").is_file()


def test_a_closed_pipe_where_there_is_no_such_signal(cli, monkeypatch):
    def closed(*arguments, **options):
        raise BrokenPipeError

    monkeypatch.delattr(signal, "SIGPIPE")
    monkeypatch.setattr("gnnkit.cli.app.os.dup2", lambda *descriptors: None)
    monkeypatch.setattr("gnnkit.cli.app.sys", SimpleNamespace(stdout=sys.__stdout__))
    monkeypatch.setattr("rich.console.Console.print", closed)
    assert cli("list", "studies").exit_code == 141

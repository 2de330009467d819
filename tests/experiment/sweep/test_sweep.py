import json
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import pytest

import gnnkit
from gnnkit.core.files import sole_writer
from tests.experiment.sweep.small import SETTINGS, scores, small_dataset, write_study


@pytest.fixture(autouse=True)
def small(own_folders):
    return small_dataset()


@pytest.fixture
def sweep(cli):
    def run(*more, status=0):
        result = cli("sweep", "study.toml", "--jobs=1", "--json", *more)
        assert result.exit_code == status, result.stderr
        return json.loads(result.stdout)

    return run


def states(document):
    return [run["state"] for run in document["runs"]]


def test_only_what_is_missing_or_stale_is_trained(sweep, small):
    write_study('models = ["gcn", "halting.py:Halting"]')
    assert states(sweep("--dry-run")) == ["pending", "pending"]
    assert not Path("runs").exists()
    first = sweep()
    assert states(first) == ["trained", "trained"]
    assert states(sweep("--status")) == ["done", "done"]

    write_study('models = ["gcn", "halting.py:Halting"]\nseeds = [41, 95]')
    assert states(sweep()) == ["skipped", "trained", "skipped", "trained"]
    Path("halting.py").write_text(Path("halting.py").read_text().replace("mean", "max"))
    assert states(sweep()) == ["skipped", "skipped", "trained", "trained"]
    assert all(Path(run["path"], "result.json").exists() for run in first["runs"])

    gnnkit.generate("cluster", n=8, seed=5, alias="small", workers=1)
    assert states(sweep("--status")) == ["pending"] * 4


def test_a_finished_study_reruns_without_torch(sweep):
    write_study('models = ["gcn", "halting.py:Halting"]\ngrid.optim.lr = [0.1, 0.01]')
    sweep()
    command = [sys.executable, "-X", "importtime", "-m", "gnnkit", "sweep", "study.toml", "--json"]
    again = subprocess.run(command, capture_output=True, text=True, check=True)
    assert states(json.loads(again.stdout)) == ["skipped"] * 4
    imported = {line.rpartition("|")[2].strip() for line in again.stderr.splitlines()}
    assert "gnnkit.experiment.sweep.winners" in imported
    assert "torch" not in imported


def test_a_failed_run_stops_no_other_and_cannot_win(sweep):
    write_study('models = ["halting.py:Halting"]\ngrid.model.args.fate = ["raise", "live"]')
    result = sweep(status=1)
    assert states(result) == ["failed", "trained"]
    assert "halting.py, line 18: KeyError: 'a late slip'" in result["failures"][0]
    (winner,) = result["winners"]
    assert (winner["settings"], winner["lost_by_failing"]) == ({"model.args.fate": "live"}, 1)
    assert states(sweep("--status")) == ["failed", "done"]


def test_status_tells_running_from_pending_and_damaged_from_done(sweep):
    write_study('models = ["gcn"]')
    path = Path(sweep("--status")["runs"][0]["path"])
    with sole_writer(path):
        assert states(sweep("--status")) == ["running"]
    assert states(sweep("--status")) == ["pending"]
    sweep()
    (path / "best.safetensors").write_bytes(b"cut short")
    assert "best.safetensors" in sweep(status=1)["failures"][0]


@pytest.mark.parametrize(("metric", "best"), [("accuracy", max), ("mae", min)])
def test_the_winner_follows_validation_whatever_the_test_scores(sweep, metric, best):
    write_study('models = ["mlp"]\nseeds = [1, 2]\ngrid.optim.lr = [0.1, 0.01, 0.001]')
    assert sweep("--status")["winners"] == []
    vals = {0.1: [5, 5], 0.01: [1, 7], 0.001: [6, 6]}
    runs = sweep()["runs"]
    for tests in ({0.1: 99, 0.01: 50, 0.001: 1}, {0.1: 1, 0.01: 99, 0.001: 50}):
        for run in runs:
            file, rate = Path(run["path"], "result.json"), run["grid"]["optim.lr"]
            changed = {"metric": metric, "val": vals[rate][run["seed"] - 1], "test": tests[rate]}
            file.write_text(json.dumps(json.loads(file.read_text()) | changed))
        (winner,) = sweep()["winners"]
        rate = best(vals, key=lambda rate: fmean(vals[rate]))
        assert (winner["settings"], winner["val"], winner["test"]) == (
            {"optim.lr": rate},
            fmean(vals[rate]),
            tests[rate],
        )


def test_of_equal_points_the_first_wins(sweep):
    write_study('models = ["mlp"]\ngrid.optim.lr = [0.1, 0.01, 0.001]')
    for run, val in zip(sweep()["runs"], [1, 5, 5], strict=True):
        file = Path(run["path"], "result.json")
        file.write_text(json.dumps(json.loads(file.read_text()) | {"val": val}))
    assert sweep()["winners"][0]["settings"] == {"optim.lr": 0.01}


def test_a_study_trains_what_train_would_and_finds_plug_ins_beside_itself(small, cli):
    write_study('models = ["halting.py:Halting"]\n[[parts]]\n[[parts]]\nseeds = [41, 2]', SETTINGS)
    Path("paper").mkdir()
    for name in ("study.toml", "halting.py"):
        Path(name).rename(f"paper/{name}")
    runs = gnnkit.sweep("paper/study.toml", jobs=1).runs
    settings = {"train.epochs": 5, "train.batch_size": 4, "model.layers": 1, "model.width": 8}
    alone = gnnkit.train(
        "paper/halting.py:Halting", small, seeds=[41, 2], settings=settings, threads=1, runs_dir="alone"
    )
    assert scores(run.path for run in runs) == scores(run.path for run in alone)
    assert cli("sweep", "paper/study.toml").stdout.strip().endswith("2 skipped")


def test_nested_selection_runs_in_stages(sweep):
    gnnkit.generate("csl", alias="small", workers=1)
    settings = "set.train.epochs = 1\nset.train.batch_size = 150\nset.model.layers = 1\nset.model.width = 4"
    write_study('models = ["mlp"]\nprotocol = "nested"\ngrid.optim.lr = [0.1, 0.01]', settings)
    assert states(sweep("--status")) == ["pending"] * (5 * 2)
    result = sweep()
    assert states(result) == ["trained"] * (5 * 2 + 5 * 3)
    assert [run["grid"] for run in result["runs"][:2]] == [{"optim.lr": 0.1}, {"optim.lr": 0.01}]

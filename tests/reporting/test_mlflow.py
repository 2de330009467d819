"""Exports to a SQLite store, which MLflow's client reads back."""

import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gnnkit
from gnnkit.core.spec import Search
from gnnkit.reporting.mlflow import _keys
from tests.reporting.records import make_spec, write_history, write_result, write_unfinished

mlflow = pytest.importorskip("mlflow")


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    """One for all the tests, since making its tables takes seconds."""
    return tmp_path_factory.mktemp("store") / "my runs.db"


@pytest.fixture
def exported(database, request, monkeypatch):
    """Reads the runs of this test's own experiment, by name."""
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", request.node.name)
    client = mlflow.MlflowClient(f"sqlite:///{database}")

    def read(experiment=request.node.name):
        runs = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
        return sorted(runs, key=lambda run: run.info.run_name)

    def curve(run, key):
        return sorted((each.step, each.value) for each in client.get_metric_history(run.info.run_id, key))

    read.curve = curve
    return read


def test_settings_scores_and_curves_arrive_once(cli, database, exported, monkeypatch):
    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME")
    long = [1 / epoch for epoch in range(1, 251)]  # more points than one batch of MLflow's may hold
    own = {"val": 0.5, "best_epoch": 2, "test_last_epoch": 4.0, "started": "2024-01-01T00:00:00+00:00"}
    write_result(make_spec(changes={"optim.lr": 0.01}, label="Ours & 50%"), 3.0, curve=long, **own)
    write_result(make_spec("gin", dataset="other"), 1.0, test_details={"pH (log)": 7.0})
    write_result(
        make_spec("gin", search=Search("s", 41, {}, method="tpe", trial=3)), None, val=2.0, val_last_epoch=2.0
    )
    write_unfinished(make_spec("gat"))
    for store, added in ((database, 3), (f"sqlite:///{database}", 0)):
        done = cli("report", "--mlflow", store)
        assert (done.exit_code, f"Exported {added} runs" in done.stderr) == (0, True)
    (run, trial), (other,) = exported("gnnkit-zinc"), exported("gnnkit-other")
    assert (run.info.run_name, trial.info.run_name) == ("Ours & 50% seed 41", "gin trial 3")
    assert (run.info.status, run.info.start_time) == ("FINISHED", 1_704_067_200_000)
    assert run.info.end_time - run.info.start_time == 500_000
    assert [run.data.params[key] for key in ("model", "optim.lr", "seed")] == ["gcn", "0.01", "41"]
    assert exported.curve(run, "mae/val") == list(enumerate(long, 1))
    scores = [exported.curve(run, f"mae/{name}") for name in ("best_val", "test", "test_last_epoch")]
    assert scores == [[(2, 0.5)], [(2, 3.0)], [(250, 4.0)]]
    assert (trial.data.metrics, trial.data.tags["gnnkit.role"]) == ({"mae/best_val": 2.0}, "trial")
    assert other.data.metrics["mae/test_by_target/pH _log_"] == 7.0
    assert [each.name for each in Path().iterdir()] == ["runs"]


def test_an_export_that_was_cut_short_or_lacked_something_is_completed(database, exported, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    folder = write_result(make_spec(), 1.0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(mlflow.MlflowClient, "set_terminated", interrupt)
        gnnkit.report(mlflow=database)
    gnnkit.report(mlflow=database)
    assert [run.info.status for run in exported()] == ["FINISHED"]

    write_history(write_result(make_spec(label="Ours"), 1.0), [2.0, 1.0])
    folder.set_tag("final")
    gnnkit.report(mlflow=database)
    (run,) = exported()
    assert (run.info.run_name, run.data.tags["gnnkit.tag"]) == ("Ours seed 41", "final")
    assert exported.curve(run, "mae/val") == [(1, 2.0), (2, 1.0)]
    assert exported.curve(run, "mae/test") == [(1, 1.0)]


def test_a_run_that_was_trained_again_to_other_weights_is_another(database, exported):
    for weights, score in (("a", 1.0), ("b", 2.0)):
        write_result(make_spec(), score, weights_id=weights)
        gnnkit.report(mlflow=database)
    assert sorted(run.data.metrics["mae/test"] for run in exported()) == [1.0, 2.0]


@given(st.lists(st.text("a./ @+é\n", max_size=4) | st.text(max_size=300), unique=True))
def test_any_names_get_distinct_keys_that_mlflow_takes(names):
    keys = _keys(names)
    assert len({keys[name] for name in names}) == len(names)
    for key in keys.values():
        mlflow.utils.validation._validate_metric(key, 0.0, 0, 0)


@pytest.mark.parametrize(
    ("store", "cause"),
    [
        ("notes.db", "not a database"),
        ("mlruns", "sqlite:///"),
        ("htp://me:secret@localhost", "htp://localhost"),
    ],
)
def test_a_bad_store_is_named_and_left_alone(store, cause, cli):
    write_result(make_spec(), 1.0)
    Path("notes.db").write_text("my notes")
    done = cli("report", "--mlflow", store)
    assert (done.exit_code, cause in done.stderr, "secret" in done.stderr) == (2, True, False)
    assert Path("notes.db").read_text() == "my notes"


def test_the_package_is_named_when_missing(cli, monkeypatch):
    write_result(make_spec(), 1.0)
    monkeypatch.setitem(sys.modules, "mlflow", None)
    done = cli("report", "--mlflow", "runs.db")
    assert (done.exit_code, "pip install mlflow-skinny" in done.stderr) == (2, True)

"""What train, eval, info and list print, and how settings resolve."""

import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gnnkit
from gnnkit.batching.statistics import fit_statistics
from gnnkit.data.columns import concatenate
from gnnkit.data.records import GraphRecord
from gnnkit.data.schema import Schema
from gnnkit.experiment.plan import plan_runs
from gnnkit.training.runtime import useful_threads
from tests.molecules import molecules


def document(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_train_eval_and_info_agree(cli, command):
    runs = document(cli(*command, "--seeds", "41,95", "--json"))["runs"]
    promised = "path seed params epochs metric val test test_last_epoch seconds_per_epoch weights_id"
    assert [run["seed"] for run in runs] == [41, 95] and set(promised.split()) <= runs[0].keys()

    results = document(cli("eval", "runs", "--json"))["results"]
    expected = [(run["path"], "test", "mae", run["test"]) for run in runs]
    assert [
        (str(Path(r["path"]).resolve()), r["split"], r["metric"], r["value"]) for r in results
    ] == expected

    stored = document(cli("info", runs[0]["path"], "--json"))
    assert stored["settings"]["model.width"] == 10 and len(stored["history"]) == 3
    assert stored["environment"]["threads"] == 1 and "torch" in stored["environment"]["versions"]
    assert f"{runs[0]['test']:.4f}" in cli("info", runs[0]["path"]).stdout


def test_min_and_max_are_a_gate(cli, train):
    score = train().result.test
    assert cli("eval", "runs", "--min", score, "--max", score).exit_code == 0
    for flag, limit in (("--max", score - 0.01), ("--min", score + 0.01)):
        result = cli("eval", "runs", flag, limit, "--json")
        assert result.exit_code == 1 and flag in result.stderr
        assert json.loads(result.stdout)["results"][0]["value"] == score
    assert cli("eval", "runs", "--max", "nan").exit_code == 2


def test_flags_override_the_config_which_overrides_the_recipe(cli, data):
    Path("mine.toml").write_text("[model]\nlayers = 3\ndropout = 0.2\n[train]\nepochs = 7\n", "utf-8-sig")
    arguments = "--config", "mine.toml", "--set", "Model.Layers=2", "--epochs", 9, "--json"
    settings = document(cli("info", "PNA", "--dataset", data.name, *arguments))["settings"]
    keys = "model.layers", "model.dropout", "train.epochs", "model.readout"
    assert [settings[key] for key in keys] == [2, 0.2, 9, "sum"]


@pytest.mark.parametrize("model", ["gcn", "pna"])
def test_a_budget_gives_the_widest_model_within_it(cli, data, model):
    def describe(*arguments):
        return document(cli("info", model, "--dataset", data.name, "--json", *arguments))

    sized = describe("--params", "20k")
    wider = describe(
        "--set", f"model.width={sized['settings']['model.width'] + (5 if model == 'pna' else 1)}"
    )
    assert sized["params"] <= 20_000 < wider["params"]


FLIPPED = {
    "optim.name": "adamw",
    "optim.lr": 0.01,
    "optim.betas": [0.5, 0.9],
    "optim.weight_decay": 0.1,
    "optim.decayed": "first-layer",
    "optim.clip": 0.01,
    "optim.schedule": "cosine",
    "optim.warmup": 2,
    "train.batch_size": 9,
    "train.by_size": True,
    "train.loss": "mse",
    "model.scalers": "identity,2",
    "model.aggregators": "moment3,sum",
}


def test_each_training_option_changes_the_weights(train):
    runs = [train(epochs=2, settings={"train.select": "last", key: value}) for key, value in FLIPPED.items()]
    runs.append(train(epochs=2, settings={"train.select": "last"}))
    assert len({run.result.weights_id for run in runs}) == len(runs)


def test_a_last_batch_of_one_graph_trains(train):
    assert math.isfinite(
        train(dataset=molecules("odd", train=5), settings={"train.batch_size": 1}).result.test
    )


def test_delta_is_the_mean_over_nodes_not_over_a_histogram():
    path = GraphRecord(3, np.array([0, 1, 1, 2]), np.array([1, 0, 2, 1]))
    fitted = fit_statistics(Schema(()), concatenate([path], Schema(())))
    assert fitted.mean_log_degree == pytest.approx((2 * math.log(2) + math.log(3)) / 3)


def test_train_generates_a_missing_dataset(cli):
    Path("mine.toml").write_text('[tiny]\nsource = "sbm"\ncounts = { train = 4, val = 1, test = 1 }\n')
    arguments = "--model", "mlp", "--dataset", "tiny", "--catalog", "mine.toml", "--epochs", 1, "--json"
    assert document(cli("train", *arguments))["runs"][0]["metric"] == "balanced-accuracy"
    assert len(gnnkit.load_dataset("tiny")) == 6


def test_published_sizes_and_scores_on_zinc(cli, real_data):
    gnnkit.generate("zinc", source=real_data / "zinc" / "ZINC12k.zip")
    for model, params, published in (
        ("pna", 95_111, 0.188),
        ("gcn", 103_077, 0.416),
        ("mlp", 108_975, 0.706),
    ):
        described = document(cli("info", model, "--dataset", "zinc", "--json"))
        assert (described["params"], described["published"]["mean"], described["changes"]) == (
            params,
            published,
            {},
        )
    shortened = document(cli("info", "pna", "--dataset", "zinc", "--epochs", 3, "--json"))
    assert (shortened["published"], shortened["changes"]) == (None, {"train.epochs": 3})


def test_list_shows_models_and_stored_datasets(cli, data):
    assert {"pna", "gcn", "mlp"} <= {
        row["name"] for row in document(cli("list", "models", "--json"))["models"]
    }
    stored = {row["name"]: row["stored"] for row in document(cli("list", "datasets", "--json"))["datasets"]}
    assert stored["zinc"] == [] and data.content_id.startswith(stored[data.name][0])


WITHOUT_TORCH = """
import sys
from gnnkit.cli.app import build_app
for line in sys.argv[1:]:
    assert not build_app()(line.split(), standalone_mode=False), line
assert "torch" not in sys.modules
"""


def test_light_commands_import_no_torch(train):
    lines = "--help", "list models", "list datasets", "generate cluster --n 2", "info cluster", "report runs"
    train()
    ran = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH, *lines, "info runs"], capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr


def test_every_public_name_loads():
    assert all(getattr(gnnkit, name) for name in gnnkit.__all__)


def test_the_default_thread_count_follows_the_batch_size(train, monkeypatch):
    assert train(threads=None).result.environment.threads == 1
    large = gnnkit.generate("cluster", n=20, workers=1)
    monkeypatch.setattr("torch.get_num_threads", lambda: 4)
    specs = (plan_runs("gcn", large, settings={"train.batch_size": size})[0] for size in (1, 6, 128))
    assert [useful_threads(large, spec) for spec in specs] == [1, 2, 4]

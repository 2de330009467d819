"""Users' losses and metrics."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss
from torch.nn import functional

import gnnkit
from gnnkit.batching.statistics import Scaling, Statistics
from gnnkit.core.calls import Call
from gnnkit.core.spec import TrainSettings
from gnnkit.data.schema import Field, Schema, numbered
from gnnkit.plugins.finding import find_plugin
from gnnkit.plugins.functions import UsersFunction
from gnnkit.tasks.task import Task
from tests.molecules import molecules
from tests.plugins.writing import QUICK, flags, write

HUBER = f"{Path(__file__).parents[2]}/examples/loss.py:huber:delta=0.5"

RESTATED = """\
import numpy as np
from torch.nn.functional import cross_entropy

def l1(prediction, target):
    return (prediction - target).abs().mean()

def closeness(prediction, target):
    return -np.abs(prediction - target).mean()
closeness.higher_is_better = True

def surprise(probabilities, labels):
    return -np.log(probabilities[np.arange(len(labels)), labels]).mean()
surprise.higher_is_better = False
"""


def task_of(field, statistics, **named):
    functions = {name: UsersFunction(name, find_plugin(Call.parse(name).function)) for name in named.values()}
    return Task(Schema((field,)), statistics, TrainSettings(**named), functions)


@given(st.integers(0, 10_000))
def test_numbers_come_by_column_without_gaps(seed):
    write("my.py", RESTATED)
    rng, offset, scale = np.random.default_rng(seed), [1.0, -3.0], [2.0, 0.25]
    outputs, truth = torch.tensor(rng.normal(size=(2, 9, 2)), dtype=torch.float32)
    truth[1:][rng.random((8, 2)) < 0.4] = np.nan
    statistics = Statistics(targets={"graph": Scaling(offset, scale, offset)})
    field = Field("y", "graph", "target", "float32", (2,))
    task = task_of(field, statistics, loss=HUBER, metric="my.py:closeness")
    scaled = (truth - torch.tensor(offset)) / torch.tensor(scale)
    losses = functional.huber_loss(outputs, scaled, delta=0.5, reduction="none").nanmean(0)
    errors = ((outputs - scaled).abs() * torch.tensor(scale)).nanmean(0)
    score = task.score({"graph": outputs}, {"graph": truth})
    assert (score.loss, score.value) == pytest.approx((losses.mean().item(), -errors.mean().item()), rel=1e-4)


@given(st.integers(0, 10_000))
def test_a_loss_gets_logits_and_a_metric_probabilities(seed):
    write("my.py", RESTATED)
    rng = np.random.default_rng(seed)
    logits, labels = torch.tensor(rng.normal(size=(9, 3))), torch.tensor(np.r_[0, rng.integers(-1, 3, 8)])
    field = Field("y", "node", "target", "int64", vocabulary=numbered(3))
    task = task_of(field, Statistics(), loss="my.py:cross_entropy", metric="my.py:surprise")
    expected = log_loss(labels[labels >= 0], logits.softmax(1)[labels >= 0], labels=range(3))
    score = task.score({"node": logits}, {"node": labels[:, None]})
    assert (score.loss, score.value) == pytest.approx((expected, expected), rel=1e-5)
    assert task.loss({"node": logits}, {"node": torch.full((9, 1), -1)}) == 0


def test_restating_the_built_in_ones_trains_the_same_run_and_ranks_it_alike(cli):
    write("my.py", RESTATED)
    dataset, quick = molecules(train=16), QUICK | {"train.epochs": 3}
    own = quick | {"train.loss": "my.py:l1", "train.metric": "my.py:closeness"}
    for model in ("gcn", "mlp"):
        (usual,), (mine,) = (gnnkit.train(model, dataset, settings=each) for each in (quick, own))
        assert mine.result.best_epoch == usual.result.best_epoch
        assert mine.result.test == pytest.approx(-usual.result.test, rel=1e-4)
    assert gnnkit.evaluate(mine.path, model="my.py")[0].value == pytest.approx(mine.result.test)
    assert cli("eval", mine.path).exit_code == 2
    Path("my.py").unlink()  # a report needs no code
    by_mae, by_mine = gnnkit.report("runs").tables
    assert [row.model for row in by_mine.rows] == [row.model for row in by_mae.rows]
    assert "my.py:closeness at the best validation epoch (higher is better)" in cli("report", "runs").stdout
    for command in (["report", "runs", "--out=page.html"], ["info", mine.path], ["list", "runs"]):
        assert cli(*command).exit_code == 0


def test_an_edited_metric_is_warned_of_and_a_reversed_one_has_its_own_table():
    dataset = molecules(train=16)
    for text in (RESTATED, RESTATED.replace("-np.abs", "-2 * np.abs"), RESTATED.replace("True", "False")):
        write("my.py", text)
        gnnkit.train("mlp", dataset, settings=QUICK | {"train.metric": "my.py:closeness"})
    report = gnnkit.report("runs")
    assert sorted(len(table.rows) for table in report.tables) == [1, 2]
    assert sum("my.py:closeness was edited between rows" in each for each in report.warnings) == 1


@pytest.mark.parametrize(
    ("setting", "returned", "line", "cause"),
    [
        ("loss", "(p - t).abs()", 1, "a tensor of one float, such as a mean, not the shape [16]"),
        ("loss", "(p - t).mean().item()", 1, "not a float"),
        ("loss", "(p - t).detach().mean()", 1, "no gradient"),
        ("loss", "p.log().mean()", 1, "returned nan"),
        ("loss", "(p * 0).sqrt().mean()", 1, "gradient that is not finite"),
        ("loss", "p[:, 1].mean()", 2, "IndexError"),
        ("metric", "p - t", 1, "one number, not the shape [8]"),
        ("metric", "float('nan')", 1, "returned NaN"),
        ("metric", "float('inf')", 1, "returned inf"),
        ("metric", "p.abs()", 2, "AttributeError"),
        ("metric", "0.0\ndef mine(p, t): return 0.0\n#", 3, "set mine.higher_is_better"),
    ],
)
def test_a_slip_shows_its_line_before_anything_trains(cli, setting, returned, line, cause):
    molecules(train=16)
    direction = "" if "def mine" in returned else "mine.higher_is_better = True"
    write("my.py", f"def mine(p, t):\n    return {returned}\n{direction}")
    result = cli(
        "train", "--model=gcn", "--dataset=molecules", *flags(QUICK | {f"train.{setting}": "my.py:mine"})
    )
    said = " ".join(result.stderr.split())
    assert result.exit_code == 2 and cause in said and f"line {line}" in said and "my.py" in said
    assert not list(Path("runs").rglob("*.json"))


def test_a_search_notices_an_edit_of_any_candidate():
    write("study/my.py", RESTATED)
    write("study/other.py", RESTATED)
    write(
        "study/study.toml",
        """\
        datasets = ["molecules"]
        models = ["mlp"]
        set = { "train.epochs" = 1, "model.width" = 8, "train.metric" = "my.py:closeness" }
        search = { trials = 3, space = { "train.loss" = ["mse", "my.py:l1", "other.py:l1"] } }
        """,
    )
    molecules(train=16)

    def searches():
        return {each.path.parent for each in gnnkit.sweep("study/study.toml", status=True).runs if each.path}

    before = searches()
    write("study/other.py", RESTATED.replace("abs().mean()", "abs().sum()"))
    assert len(before) == 1 and searches() != before

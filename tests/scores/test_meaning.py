"""A score means what the user thinks."""

import json

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score
from torch_geometric.data import Data

import gnnkit
from gnnkit.core.errors import InputError
from gnnkit.core.runs import Epoch, RunFolder
from gnnkit.data.positive import usual_positive
from gnnkit.data.schema import MISSING_CLASS
from gnnkit.datasets.export.export import export
from gnnkit.tasks.metrics import find_metric
from gnnkit.training.schedule import Schedule
from tests.scores.tables import PARTS, imported, ring, trained

RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=(2, 60))
CLASSES = RANDOM.integers(3, size=60)
ACTIVITY = np.where(X > 0.5, "active", "inactive")


def from_pyg(y, settings=None, **others):
    torch.save(Data(x=torch.ones(len(y), 1), edge_index=torch.tensor([[0], [1]]), y=y, **others), "g.pt")
    return gnnkit.generate("pyg", source="g.pt", settings=settings)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.bool])
def test_one_hot_rows_are_one_target(dtype):
    dataset = from_pyg(torch.eye(3)[CLASSES].to(dtype))
    assert dataset.graph(0).node["y"].tolist() == CLASSES.tolist()
    assert (dataset.schema.metric, dataset.schema.targets[0].vocabulary) == ("accuracy", (("0", "1", "2"),))


def test_a_row_of_zeros_is_unlabelled_only_outside_the_split():
    y, number = torch.eye(3)[CLASSES], torch.arange(60)
    y[-1] = 0
    masks = {"train_mask": number < 40, "val_mask": (number >= 40) & (number < 50)}
    outside = from_pyg(y, test_mask=(number >= 50) & (number < 59), **masks)
    assert outside.graph(0).node["y"].tolist() == [*CLASSES[:-1], MISSING_CLASS]
    inside = from_pyg(y, test_mask=number >= 50, **masks)
    assert (inside.schema.targets[0].shape, inside.schema.metric) == ((3,), "roc-auc")


@pytest.mark.parametrize("kind", [int, bool])
def test_dummy_columns_are_one_target_unless_they_are_to_stay_apart(kind):
    names = ["cat", "dog", "bird"]
    folder = ring({"x": X, **{name: (k == CLASSES).astype(kind) for k, name in enumerate(names)}})
    dataset = imported(folder, names)
    assert dataset.schema.targets[0].vocabulary == (tuple(names),)
    assert dataset.graph(0).node["y"].tolist() == CLASSES.tolist()
    apart = imported(folder, names, task="multi-label")
    assert apart.schema.targets[0].shape == (3,)
    export(apart, "pyg", "apart.pt")
    assert gnnkit.generate("pyg", source="apart.pt").content_id == apart.content_id


@pytest.mark.parametrize(
    "pair",
    ["active inactive", "yes no", "True False", "toxic non-toxic", "Soluble Insoluble", "1 -1", "2 1", "+ -",
     "spam not_spam", "abnormal normal", "stable unstable", "malignant benign"],
)  # fmt: skip
def test_a_name_outweighs_rarity(pair):
    positive, negative = pair.split()
    for classes in ([positive, negative], [negative, positive]):
        assert classes[usual_positive(classes, {positive: 9, negative: 1})] == positive


def test_of_two_plain_names_the_rarer_is_positive():
    dataset = imported(ring({"x": X, "y": np.where(X > 0.5, "fraud", "genuine")}))
    assert "The positive class is 'fraud'" in " ".join(dataset.manifest.changes)


@pytest.mark.parametrize(("settings", "positive"), [({}, "active"), ({"positive": "Inactive"}, "inactive")])
def test_f1_and_the_probability_are_those_of_the_named_class(cli, settings, positive):
    folder = ring({"x": X + NOISE, "y": ACTIVITY})
    run = trained(imported(folder, metric="f1", **settings), epochs=8)
    rows = gnnkit.predict(run.path, folder).rows
    assert all((row[f"probability_of_{positive}"] > 0.5) == (row["prediction"] == positive) for row in rows)
    truth, predicted = zip(
        *[(row["y"], row["prediction"]) for row in rows if row["split"] == "test"], strict=True
    )
    assert f1_score(truth, predicted, pos_label="active") != f1_score(truth, predicted, pos_label="inactive")
    assert run.result.test == pytest.approx(f1_score(truth, predicted, pos_label=positive))
    for command in ("eval", "info"):
        assert f"f1 of {positive}" in cli(command, run.path).stdout
    assert f"f1 is that of the class {positive}" in cli("report", run.path).stdout


def test_any_source_takes_a_positive_class_and_a_metric():
    usual = gnnkit.generate("pattern", n=2, workers=1)
    chosen = gnnkit.generate("pattern", n=2, workers=1, settings={"positive": 0, "metric": "f1"})
    assert (chosen.schema.metric, chosen.schema.targets[0].positive) == ("f1", (0,))
    np.testing.assert_array_equal(chosen.read().node["y"], usual.read().node["y"])


@pytest.mark.parametrize(
    ("y", "settings", "cause"),
    [
        (ACTIVITY, {"positive": "activ"}, "the classes are 'active', 'inactive'"),
        (CLASSES, {"positive": 1}, "no target has just two classes"),
        (ACTIVITY, {"metric": "mae"}, "does not suit classes"),
        (X, {"metric": "rsme"}, "rmse"),
        (X, {"metric": "my.py:mine"}, "train.metric=my.py:mine"),
    ],
)
def test_a_choice_that_cannot_hold_is_refused(y, settings, cause):
    with pytest.raises(InputError, match=cause):
        imported(ring({"x": NOISE, "y": y}), **settings)


def test_the_epoch_does_not_depend_on_a_target_s_unit(cli):
    def run(unit):
        folder = ring({"x": X, "a": X, "b": unit * NOISE}, folder=f"unit-{unit}")
        return trained(imported(folder, ["a", "b"]), epochs=25, settings={"optim.lr": 0.05})

    small, large = run(1), run(2**20)
    history = RunFolder(large.path).history()
    assert small.result.best_epoch == large.result.best_epoch != 1 + np.argmin([each.val for each in history])
    train = np.tile(PARTS, 6) == "train"
    own = large.result.val_details
    expected = (own["a"] / X[train].std() + own["b"] / (2**20 * NOISE[train].std())) / 2
    assert large.result.val_for_choice == pytest.approx(expected, rel=1e-5)
    assert large.result.test_details["b"] == pytest.approx(2**20 * small.result.test_details["b"], rel=1e-4)
    assert json.loads(cli("eval", large.path, "--json").stdout)["results"][0]["details"].keys() == {"a", "b"}

    stored = Schedule(large.result.spec.settings, find_metric("rmse"))
    for each in history:
        stored.observe(Epoch(each.epoch, each.lr, each.train_loss, each.val_loss, each.val, each.seconds))
    assert stored.best_epoch == 1 + np.argmin([each.val for each in history])


@pytest.mark.parametrize(("model", "ignores"), [("gcn", True), ("gatedgcn", True), ("gatedgcn-e", False)])
def test_a_model_that_ignores_edge_weights_says_so(caplog, model, ignores):
    run = trained(imported(ring({"x": X, "y": CLASSES}, {"weight": np.abs(NOISE)})), model, epochs=1)
    said = f"{model} ignores the data's edge weights ('weight')"
    assert (said in caplog.text) == (said in " ".join(gnnkit.report(run.path).rows[0].notes)) == ignores

"""One split with its targets, embeddings and intervals."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file

import gnnkit
from gnnkit.data.records import GraphRecord, Split
from gnnkit.data.schema import Field, Schema
from gnnkit.prediction.intervals import margin
from tests.data.builders import stored
from tests.datasets.user.samples import random_tables, small_molecules
from tests.molecules import molecules

SMALL = {"model.width": 8, "model.layers": 1, "model.head": "linear"}


def train(dataset, model="gcn", settings=SMALL, **options):
    return gnnkit.train(model, dataset, epochs=1, cpu=True, backend="torch", settings=settings, **options)


def column(result, name="prediction"):
    return np.array([row[name] for row in result.rows], float)


def through_the_head(run, embeddings):
    weights = load_file(run.path / "best.safetensors")
    return (
        embeddings @ weights["weights/heads.0.0.maps.0.weight"].T + weights["weights/heads.0.0.maps.0.bias"]
    )


def rings(level, split_level, folds=1):
    """Twelve rings of five, with two target columns, of which the second has gaps."""
    rng, rows = np.random.default_rng(0), () if level == "graph" else (5,)
    records = []
    for _ in range(12):
        fields = {"node": {"x": rng.random((5, 2), np.float32)}, "edge": {}, "graph": {}}
        y = fields[level]["y"] = rng.random((*rows, 2), np.float32) * np.float32([1, 50])
        y[..., 1][y[..., 1] < 10] = np.nan
        records.append(GraphRecord(5, np.arange(5), np.roll(np.arange(5), 1), *fields.values()))
    target = Field("y", level, "target", "float32", (2,), columns=("a", "b"))
    orders = (rng.permutation(12 if split_level == "graph" else 60) for _ in range(folds))
    splits = [Split(*map(np.sort, np.split(order, 3)), split_level) for order in orders]
    return stored(records, Schema((Field("x", "node", "input", "float32", (2,)), target), "mae"), splits)


@pytest.mark.parametrize(
    ("level", "split_level"), [("graph", "graph"), ("node", "graph"), ("node", "node"), ("edge", "edge")]
)
def test_a_split_with_its_targets_gives_the_runs_score_and_its_embeddings_the_predictions(level, split_level):
    data = rings(level, split_level)
    (run,) = train(data)
    result = gnnkit.predict(run, data, split="test", with_targets=True, embeddings="h.npy")
    assert result.count == len(data.split().test) * (1 if level == split_level else 5)
    errors = [
        np.nanmean(abs(column(result, f"prediction_{c}") - column(result, f"target_{c}"))) for c in "ab"
    ]
    assert np.mean(errors) == pytest.approx(run.result["test"], rel=1e-5)
    predictions = np.stack([column(result, f"prediction_{c}") for c in "ab"], axis=1)
    np.testing.assert_allclose(through_the_head(run, np.load("h.npy")), predictions, atol=1e-5)

    def place(row):
        return tuple(row.get(key) for key in ("graph", "node", "src", "dst"))

    whole = {place(row): row["prediction_a"] for row in gnnkit.predict(run, data).rows}
    assert [whole[place(row)] for row in result.rows] == pytest.approx(predictions[:, 0], abs=1e-5)


def test_embeddings_follow_the_rows_of_a_file():
    Path("all.csv").write_text(small_molecules())
    runs = train(gnnkit.generate("smiles", source="all.csv", target="y"), seeds=[1, 2])
    Path("new.csv").write_text("smiles\nC1\nCCO\nC1\nOCC\nCCN\n")
    gnnkit.predict(runs, "new.csv", "out.csv", embeddings="both.npy")
    gnnkit.predict(runs[1], "new.csv", embeddings="second.npy")
    both = np.load("both.npy")
    assert both.shape == (5, 16) and np.isnan(both).all(axis=1).tolist() == [True, False, True, False, False]
    np.testing.assert_allclose(both[1], both[3], atol=1e-5)
    np.testing.assert_array_equal(both[:, 8:], np.load("second.npy"))


def test_embeddings_follow_rows_that_are_scattered_over_graphs():
    random_tables("tables", 0)
    (run,) = train(gnnkit.generate("tables", source="tables", target="of_node"))
    result = gnnkit.predict(run, "tables", embeddings="h.npy")
    unscaled = through_the_head(run, np.load("h.npy"))[:, 0]
    assert np.corrcoef(unscaled, column(result))[0, 1] == pytest.approx(1, abs=1e-6)


def test_a_model_that_narrows_early_gives_its_last_wide_states():
    pytest.importorskip("torch_geometric")
    data = rings("graph", "graph")
    gnnkit.predict(train(data, "torch_geometric.nn.models:GIN", {"model.width": 8}), data, embeddings="h.npy")
    assert np.load("h.npy").shape == (12, 8)


def test_classes_are_given_by_name(cli):
    labels = ["odd", "even"] * 15
    Path("all.csv").write_text("smiles,y\n" + "".join(f"{'C' * n},{y}\n" for n, y in enumerate(labels, 1)))
    data = gnnkit.generate("smiles", source="all.csv", target="y")
    (run,) = train(data)
    rows = gnnkit.predict(run, data, with_targets=True).rows
    assert [row["target"] for row in rows] == labels
    assert "predicts classes" in cli("predict", run.path, "--from", data.name, "--interval", 0.5).stderr


@given(count=st.integers(2, 120), percent=st.integers(1, 99), seed=st.integers(0, 9))
def test_the_margin_is_the_least_that_covers_each_error_left_out_in_turn(count, percent, seed):
    """Under exchangeability each error is equally likely to be the new one, so this is the exact coverage."""
    errors = np.random.default_rng(seed).random(count)
    least = -(-count * percent // 100)
    if least == count:
        with pytest.raises(gnnkit.InputError, match="needs at least"):
            margin(errors[1:], percent / 100)
    else:
        assert sum(errors[at] <= margin(np.delete(errors, at), percent / 100) for at in range(count)) == least


def test_rounding_does_not_widen_the_margin():
    assert margin(np.arange(1.0, 100), 0.55) == 55


def test_an_ensembles_intervals_come_from_its_own_validation_errors_by_column():
    data = rings("node", "node")
    runs = train(data, seeds=[1, 2])
    val = gnnkit.predict(runs, data, split="val", with_targets=True)
    test = gnnkit.predict(runs, data, split="test", interval=0.8)
    for c in "ab":
        errors = abs(column(val, f"prediction_{c}") - column(val, f"target_{c}"))
        errors = errors[~np.isnan(errors)]
        expected = np.quantile(errors, 0.8 * (len(errors) + 1) / len(errors), method="inverted_cdf")
        for bound, sign in (("lower", -1), ("upper", 1)):
            np.testing.assert_allclose(
                column(test, f"{bound}_{c}"), column(test, f"prediction_{c}") + sign * expected
            )


def test_what_would_mislead_is_refused(cli):
    (run,), folds = train(molecules(train=8)), train(rings("graph", "graph", folds=2))
    name = folds[0].result.spec.dataset.name
    Path("new.csv").write_text("smiles\nCC\n")
    refused = {
        "such as 0.9, not 90": [run.path, "--from=molecules", "--interval=90"],
        "at least 9 validation targets, and there are 8": [run.path, "--from=molecules", "--interval=0.9"],
        "--split needs a stored dataset, as in --from molecules": [
            run.path,
            "--from=new.csv",
            "--split=test",
        ],
        "must end in .npy": [run.path, "--from=new.csv", "--embeddings=new.csv"],
        "--split needs the runs of one fold": [folds[0].path.parent, "--from", name, "--split=test"],
        "--interval needs the runs of one fold": [folds[0].path.parent, "--from", name, "--interval=0.5"],
    }
    for message, arguments in refused.items():
        result = cli("predict", *arguments)
        assert (result.exit_code, result.stdout) == (2, "") and message in result.stderr
    second = gnnkit.predict(folds[1], name, split="test")
    assert column(second, "graph").tolist() == gnnkit.load_dataset(name).split(1).test.tolist()

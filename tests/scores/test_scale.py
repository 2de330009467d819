"""No value loses its variation, and nothing is fitted outside the training rows."""

import csv
import io
import statistics
from decimal import Decimal

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import StandardScaler
from torch_geometric.data import Data

import gnnkit
from gnnkit.batching.parts import Parts
from gnnkit.cli.views.output import format_score
from gnnkit.data.moments import Moments
from gnnkit.data.precision import number_dtype
from gnnkit.diagnostics.wl.wl import wl
from gnnkit.experiment.plan import plan_runs
from tests.scores.tables import PARTS, dots, imported, ring, trained

RANDOM = np.random.default_rng(1)
X, OTHER = RANDOM.normal(size=(2, 40))
STEPS = np.arange(40)
TRAIN = np.tile(PARTS, 4) == "train"


def seen(dataset, part="test", **settings):
    (spec,) = plan_runs(
        "gatedgcn-e" if dataset.schema.at("edge", "input") else "mlp", dataset, settings=settings
    )
    return next(Parts(dataset, spec, torch.device("cpu")).for_scoring(part).epoch()).graph


@given(st.integers(0, 99), st.integers(-290, 290), st.sampled_from([0, 1e3, 1e9]), st.integers(1, 5))
def test_moments_are_those_of_exact_arithmetic(seed, power, offset, pieces):
    random = np.random.default_rng(seed)
    values = (offset + random.normal(size=20) * 10.0 ** random.integers(3, size=20)) * 10.0**power
    found = Moments()
    for piece in np.array_split(np.append(np.nan, values), pieces):
        found.add(piece)
    exact = [Decimal(each) for each in values]
    assert found.mean[0] == pytest.approx(float(statistics.mean(exact)), rel=1e-10, abs=0)
    assert found.deviation[0] == pytest.approx(float(statistics.pstdev(exact)), rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("column", "dtype"),
    [
        (X, "float32"),
        ([0.1, 0.1], "float32"),
        (1990 + STEPS, "float32"),
        (48.85 + X / 1e3, "float64"),
        ([0, *(1e6 + X / 10)], "float64"),
        ([0, 5, 2**24 + 1], "float64"),
        (X * 1e-60, "float64"),
        ([*X, 1e60], "float64"),
    ],
)
def test_double_precision_is_used_where_single_would_lose_something(column, dtype):
    assert number_dtype(column) == dtype


@pytest.mark.parametrize(("offset", "unit"), [(1.7e9, 1.5), (0, 1e-200), (0, 1e200), (1e6, 1)])
def test_targets_keep_their_variation_from_file_to_printed_result(cli, offset, unit):
    y = offset + unit * STEPS
    folder = ring({"x": X, "y": y})
    dataset = imported(folder)
    assert dataset.graph(0).node["y"].tolist() == y.tolist()
    run, plain = trained(dataset), trained(imported(ring({"x": X, "y": STEPS + 0.5}, folder="plain")))
    assert run.result.test / unit == pytest.approx(plain.result.test, rel=1e-4)
    rows = csv.DictReader(io.StringIO(cli("predict", run.path, "--from", folder).stdout))
    errors = [(float(row["prediction"]) - float(row["y"])) / unit for row in rows if row["split"] == "test"]
    printed = float(format_score(run.result.test, "rmse")) / unit
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(printed, rel=1e-3)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_an_ensemble_s_spread_is_in_the_target_s_unit(unit):
    folder = ring({"x": X, "y": unit * STEPS})
    runs = [trained(imported(folder), seeds=[seed]).path for seed in (1, 2)]
    each = [[row["prediction"] / unit for row in gnnkit.predict(run, folder).rows] for run in runs]
    spread = [row["spread"] / unit for row in gnnkit.predict(runs[0].parent, folder).rows]
    assert spread == pytest.approx(np.std(each, axis=0, ddof=1)) and min(spread) > 0


def test_inputs_are_stored_raw_and_standardised_by_the_training_nodes():
    income, flag = 1.7e9 + np.where(TRAIN, X, 3 + X), (OTHER > 0).astype(float)
    income[[0, 9]] = flag[1] = np.nan
    dataset = imported(ring({"income": income, "flag": flag, "y": OTHER}))
    np.testing.assert_array_equal(dataset.graph(0).node["x"], np.column_stack([income, flag]))
    scaled = StandardScaler().fit(income[TRAIN, None]).transform(income[:, None])[:, 0]
    filled = np.nan_to_num(flag, nan=np.nanmean(flag[TRAIN]))
    np.testing.assert_allclose(
        seen(dataset).node["x"], np.column_stack([np.nan_to_num(scaled), filled]), atol=1e-5
    )
    raw = seen(dataset, **{"data.standardise": False}).node["x"]
    np.testing.assert_allclose(raw, np.column_stack([np.nan_to_num(income, nan=1.7e9), filled]), rtol=1e-6)


def test_edge_inputs_are_scaled_by_the_edges_into_training_nodes_and_weights_stay_positive():
    weight = np.abs(X)
    dataset = imported(ring({"y": X}, {"weight": weight, "length": OTHER}))
    weight, length = np.roll(weight, 1), np.roll(OTHER, 1)  # stored by destination
    expected = [weight / weight[TRAIN].mean(), (length - length[TRAIN].mean()) / length[TRAIN].std()]
    np.testing.assert_allclose(seen(dataset).edge["x"].T, expected, atol=1e-5)


def test_held_out_graphs_change_no_weight_whether_held_or_streamed():
    def weights(held_out, **settings):
        mass = np.where(TRAIN, 1e5 * X, held_out)
        mass[3] = np.nan
        dataset = imported(dots({"y": OTHER, "split": PARTS * 4, "heat": mass + 7}, mass))
        return trained(dataset, settings={"train.select": "last", **settings}).result.weights_id

    assert weights(1e5 * OTHER) == weights(-3e5 * OTHER) == weights(OTHER, **{"data.max_memory": 100})


def test_new_data_is_scaled_as_the_run_s_own_and_far_values_are_named(caplog):
    run = trained(imported(ring({"x": X, "y": X})), epochs=5)
    moved = np.where(TRAIN, 1e6 + X, X)  # an mlp sees only a node's own row
    moved[0], other = np.nan, imported(ring({"x": moved, "y": X}, folder="other"))
    assert gnnkit.evaluate(run.path, dataset=other)[0].value == pytest.approx(run.result.test)
    assert "the node input 'x' has values far outside the training range" in caplog.text
    rows = gnnkit.predict(run.path, ring({"x": moved}, folder="new")).rows
    assert ["far outside the training range: node 'x'" in row["note"] for row in rows] == list(moved > 1e5)
    at_mean = gnnkit.predict(run.path, ring({"x": [X[TRAIN].mean()]}, folder="mean")).rows
    assert rows[0]["prediction"] == pytest.approx(at_mean[0]["prediction"], abs=1e-5)


def test_tensors_are_scaled_only_where_they_must_be_and_else_warned_of():
    def from_pyg(x):
        edges, y = torch.tensor([[0], [1]]), torch.tensor(1.7e9 + STEPS)
        torch.save(Data(x=torch.tensor(x)[:, None], edge_index=edges, y=y), "g.pt")
        return gnnkit.generate("pyg", source="g.pt")

    precise = from_pyg(1.7e9 + X)
    assert precise.graph(0).node["y"].tolist() == (1.7e9 + STEPS).tolist()
    assert float(seen(precise).node["x"].std()) == pytest.approx(1, abs=0.2)
    incomes = from_pyg(np.float32(1e5 * X))
    assert "is not standardised" in trained(incomes).result.caveats[0]
    assert not trained(incomes, settings={"data.standardise": True}).result.caveats


def test_gaps_are_alike_to_the_wl_test_and_reach_no_untrained_network():
    dataset = imported(dots({"y": [1.5, 2, 3, 4]}, [np.nan, np.nan, 1e9 + 1, 1e9 + 2]))
    assert wl(dataset.name, inputs="all").classes == 3
    assert wl(dataset.name, inputs="all", model="gin").classes == 3

import pytest

from gnnkit import report
from tests.reporting.records import make_spec, write_result, write_row, write_unfinished

SCORES = [0.2, 0.3, 0.4]


@pytest.fixture(autouse=True)
def gcn(own_folders):
    write_row("gcn", SCORES)


def test_an_unfinished_run_is_named_and_not_averaged():
    killed = write_unfinished(make_spec(seed=4))
    made = report("runs")
    assert made.rows[0].n == 3
    (warning,) = made.warnings
    assert warning.startswith(f"{killed.path} is left out: unfinished")


def test_a_failed_run_is_named_with_its_cause():
    failed = write_unfinished(make_spec("gin"), "the loss turned NaN at step 3 of epoch 2")
    assert report("runs").warnings == [
        f"{failed.path} is left out: failed: the loss turned NaN at step 3 of epoch 2"
    ]


@pytest.mark.parametrize(
    ("metric", "chosen", "fine", "diverged"),
    [("mae", 0.2, 1.9, 2.1), ("log10-mse", -3.0, -1.1, -0.9), ("accuracy", 80.0, 41.0, 39.0)],
)
def test_a_finished_run_that_diverged_is_named_and_still_counted(metric, chosen, fine, diverged):
    write_result(make_spec(seed=1), chosen, root="other", metric=metric, val_last_epoch=fine)
    folder = write_result(make_spec(seed=2), chosen, root="other", metric=metric, val_last_epoch=diverged)
    made = report("other")
    (warning,) = made.warnings
    assert warning.startswith(f"{folder.path} diverged")
    assert made.rows[0].n == 2


@pytest.mark.parametrize(("params", "warns"), [(130_000, False), (130_001, True), (76_000, True), (0, False)])
def test_parameter_counts_over_30_percent_apart(params, warns):
    write_row("gin", SCORES, result={"params": params})
    assert [f"{params:,} for gin" in each for each in report().warnings] == [True] * warns


def test_unequal_seed_counts():
    write_row("gin", [0.5, 0.6])
    assert report().warnings == ["zinc: seed counts differ: 3 for gcn; 2 for gin"]


def test_unequal_epoch_caps():
    write_row("gin", SCORES, changes={"train.epochs": 50})
    assert report().warnings == ["zinc: epoch caps differ: 1000 for gcn; 50 for gin (train.epochs=50)"]


def test_unequal_protocols_are_not_tested_against_each_other():
    write_row("gin", SCORES, protocol="k-fold")
    made = report()
    assert [row.p for row in made.rows] == [None, None]
    (warning,) = made.warnings
    assert "protocols" in warning and "fixed for gcn; k-fold for gin" in warning


def test_a_table_without_the_baseline():
    write_row("mlp", SCORES, dataset="cluster")
    (warning,) = report(baseline="mlp").warnings
    assert warning.startswith("zinc: no row is the baseline mlp")


def test_other_datasets_may_have_other_budgets_seeds_and_caps():
    write_row("gcn", [1.0], dataset="cluster", changes={"train.epochs": 5}, result={"params": 9})
    assert report().warnings == []


@pytest.mark.parametrize(
    ("field", "score", "part"),
    [
        ("test_details", "best", "test"),
        ("test_details_last_epoch", "last", "test"),
        ("val_details", "best", "validation"),
    ],
)
def test_a_users_metric_that_drops_a_target_for_one_model_only_is_warned_of(field, score, part):
    def write(model, fold, scored):
        spec = make_spec(model, dataset="assay", fold=fold, folds=2, protocol="k-fold")
        write_result(spec, 0.5, metric="my.py:spearman", higher_is_better=True, **{field: scored})

    for model in ("gcn", "gin"):
        write(model, 0, {"logP": 0.9, "mass": 0.1})
        write(model, 1, {"logP": 0.9})  # no model can be scored on this fold's masses
    assert report(score=score).warnings == []
    write("gin", 0, {"logP": 0.9})
    assert report(score=score).warnings == [
        f"assay: a {part} score of gin leaves out mass, which others count, since my.py:spearman gave NaN"
    ]

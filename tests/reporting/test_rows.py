"""Which runs make a row, what it is called, and how it compares."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gnnkit import InputError, report
from gnnkit.core.spec import Search
from gnnkit.reporting.labels import Variant, tell_apart
from tests.reporting.records import make_spec, write_result, write_row, write_unfinished

GOOD, CLOSE, BAD = [0.20, 0.21, 0.19, 0.20], [0.21, 0.20, 0.22, 0.19], [0.40, 0.42, 0.41, 0.45]


def by_label(made):
    return {row.label: row for row in made.rows}


def test_a_row_averages_its_seeds():
    for seed, test, last, epochs, seconds in [
        (1, 1.0, 2.0, 10, 1.0),
        (2, 2.0, 4.0, 20, 2.0),
        (3, 6.0, 6.0, 60, 9.0),
    ]:
        write_result(
            make_spec(seed=seed), test, test_last_epoch=last, epochs=epochs, seconds_per_epoch=seconds
        )
    (row,) = report().rows
    assert (row.n, row.mean, row.epochs, row.seconds_per_epoch) == (3, 3, 30, 2)
    assert row.std == pytest.approx(7**0.5)
    assert row.interval == pytest.approx(stats.t.interval(0.95, 2, 3, stats.sem([1, 2, 6])))
    (last,) = report(score="last").rows
    assert (last.mean, last.std) == (4, 2)
    (population,) = report(ddof=0).rows
    assert (population.std, population.interval) == (pytest.approx((14 / 3) ** 0.5), row.interval)


def test_two_versions_of_a_dataset_are_never_pooled_or_compared():
    write_row("gcn", GOOD, version="old")
    write_row("gcn", BAD, version="new")
    made = report()
    assert sorted(row.scores[0] for row in made.rows) == [0.19, 0.41]
    assert [(row.n, row.p, row.bold) for row in made.rows] == [(4, None, False)] * 2
    assert all(table.name == f"zinc@{table.rows[0].content_id[:12]}" for table in made.tables)
    (warning,) = made.warnings
    assert "different versions" in warning


def test_one_content_under_two_names_is_one_table():
    write_row("gcn", GOOD, dataset="mine", version="same")
    write_row("gin", BAD, dataset="yours", version="same")
    assert [table.name for table in report().tables] == ["mine = yours"]


def test_a_copied_run_counts_once():
    write_row("gcn", GOOD)
    shutil.copytree("runs", "backup")
    made = report(["runs", "backup", "runs/zinc"])
    assert ([row.n for row in made.rows], made.warnings) == ([4], [])


def test_a_run_repeated_with_another_score_counts_once_and_is_named():
    write_result(make_spec(), 0.2)
    repeat = write_result(make_spec(), 0.1, root="other")
    made = report(["runs", "other"])
    assert made.rows[0].scores == [0.2]
    assert made.warnings[0].startswith(f"{repeat.path} is left out")


def test_labels_name_what_differs():
    write_row("gcn", GOOD, changes={"train.epochs": 5})
    write_row("gcn", BAD, changes={"train.epochs": 5, "model.residual": False})
    write_row("gin", CLOSE, changes={"train.epochs": 5, "data.features": ["degree", "walk:8"]})
    made = report()
    assert list(by_label(made)) == ["gcn", "gin (data.features=degree,walk:8)", "gcn (model.residual=false)"]
    assert made.rows[0].changes == {"train.epochs": 5}
    assert "throughout: train.epochs=5" in str(made)


def test_an_edited_plug_in_is_another_row():
    sources = [write_row("a.py:A", GOOD, source=each)[0].result().spec.model.source_id for each in "xy"]
    assert set(by_label(report())) == {f"a.py:A (source {each[:12]})" for each in sources}


def test_rows_from_before_and_after_a_change_of_recipe_are_told_apart():
    variants = [Variant("gcn", str(lr), {}, {"optim.lr": lr, "model.layers": 4}) for lr in (0.1, 0.2)]
    assert tell_apart(variants) == ["gcn (optim.lr=0.1)", "gcn (optim.lr=0.2)"]


settings = st.dictionaries(
    st.sampled_from(["model.width", "model.args.k"]), st.sampled_from([None, 1, "1", [1]])
)


@given(
    st.lists(
        st.tuples(st.sampled_from("ab"), st.sampled_from([(), ("x",), ("y",)]), settings, settings),
        min_size=1,
    )
)
def test_labels_are_always_distinct(described):
    variants = [
        Variant(model, str(i), *rest, edits=edits) for i, (model, edits, *rest) in enumerate(described)
    ]
    assert len(set(tell_apart(variants))) == len(variants)


@pytest.mark.parametrize(("metric", "sign"), [("mae", 1), ("log10-mse", 1), ("accuracy", -1), ("f1", -1)])
def test_bold_is_for_rows_not_significantly_worse_than_the_best(metric, sign):
    for model, scores in (("bad", BAD), ("close", CLOSE), ("good", GOOD)):
        write_row(model, [1 + sign * each for each in scores], result={"metric": metric})
    good, close, bad = rows = report().rows
    assert [(row.model, row.bold) for row in rows] == [("good", True), ("close", True), ("bad", False)]
    p_close, p_bad = (stats.ttest_ind(each, GOOD, equal_var=False).pvalue for each in (CLOSE, BAD))
    assert [good.p, close.p, bad.p] == pytest.approx([None, p_close, p_bad])
    assert [close.p_holm, bad.p_holm] == pytest.approx([p_close, 2 * p_bad])


def test_bold_follows_the_corrected_p():
    write_row("good", GOOD)
    for model in "abc":
        write_row(model, [each + 0.016 for each in GOOD])
    assert all(row.p < 0.05 < row.p_holm and row.bold for row in report().rows[1:])


def test_a_single_score_is_never_bold():
    write_row("lucky", [0.1])
    write_row("good", GOOD)
    write_row("bad", BAD)
    assert [(row.bold, row.p) for row in report().rows] == [(False, None)] * 3


def test_a_baseline_moves_the_tests_but_not_the_bold():
    for model, scores in (("good", GOOD), ("close", CLOSE), ("my_mlp", BAD)):
        write_row(model, scores)
    rows = report(baseline="My-MLP").rows
    assert [(row.reference, row.bold) for row in rows] == [("my_mlp", each) for each in (True, True, False)]
    assert rows[1].p == pytest.approx(stats.ttest_ind(CLOSE, BAD, equal_var=False).pvalue)


def test_a_baseline_must_name_one_row():
    for layers in (2, 8):
        write_row("gcn", GOOD, changes={"model.layers": layers})
    with pytest.raises(InputError, match=r"several rows.*'gcn \(model.layers=2\)'"):
        report(baseline="gcn")
    with pytest.raises(InputError, match="Did you mean 'gcn'"):
        report(baseline="gnc")
    assert report(baseline="gcn (model.layers=8)").rows[0].reference == "gcn (model.layers=8)"


def test_k_fold_warns_of_a_fold_that_never_began():
    for fold, score in enumerate([70.0, 80.0]):
        write_result(make_spec(fold=fold, folds=3, protocol="k-fold"), score, metric="accuracy")
    made = report()
    assert (made.rows[0].n, made.rows[0].mean) == (2, 75)
    assert made.warnings == ["zinc, k-fold: gcn has 2 of its 3 scores"]


def test_nested_scores_only_the_winners_final_runs():
    def spec(fold, lr, seed=41, final=False):
        search = Search("grid", 41, {"optim.lr": [0.1, 0.2]}, final)
        return make_spec(
            seed=seed, fold=fold, folds=2, protocol="nested", changes={"optim.lr": lr}, search=search
        )

    write_result(spec(0, 0.1), 99.0)
    write_unfinished(spec(0, 0.2), "the loss turned NaN at step 1 of epoch 1")
    assert report().rows == []
    for fold, lr, scores in [(0, 0.1, [1.0, 2.0, 3.0]), (1, 0.2, [4.0, 5.0, 9.0])]:
        for seed, score in enumerate(scores, 411):
            write_result(spec(fold, lr, seed, final=True), score)
    made = report()
    (row,) = made.rows
    assert (row.scores, row.seeds, row.changes, made.warnings) == ([2, 6], [41], {"optim.lr": [0.1, 0.2]}, [])


def write_averaged_epoch_folds():
    return [
        write_result(
            make_spec(fold=fold, folds=2, protocol="best-averaged-epoch"),
            curve[-1],
            metric="accuracy",
            curve=curve,
        )
        for fold, curve in enumerate([[90.0, 80.0, 60.0], [50.0, 70.0, 75.0]])
    ]


def test_the_best_averaged_epoch_is_marked_optimistic():
    write_averaged_epoch_folds()
    made = report()
    assert [(row.scores, row.optimistic, row.val) for row in made.rows] == [([80, 70], True, None)]
    for format in ("table", "json", "csv", "markdown", "latex"):
        assert "optimistic: the held-out scores" in made.render(format)
    assert [(row.scores, row.optimistic) for row in report(score="last").rows] == [([60, 75], False)]


def test_a_fold_without_the_history_that_its_protocol_needs_is_named():
    folder = write_averaged_epoch_folds()[0]
    folder.history_file.unlink()
    assert report("runs").warnings[0].startswith(f"{folder.path} is left out: its protocol")


def means(pivot):
    return {label: [row and row.mean for row in rows] for label, rows in pivot.lines.items()}


def test_a_pivot_has_a_line_for_each_model_and_other_setting():
    for model, score, changes in [
        ("gcn", 1.0, {}),
        ("gcn", 2.0, {"model.layers": 16, "model.params": 100_000}),
        ("gcn", 3.0, {"model.layers": 16, "model.residual": False}),
        ("gin", 4.0, {"model.layers": 2, "model.width": 9}),
    ]:
        write_row(model, [score], changes=changes)
    made = report(by="Model.Layers")
    (pivot,) = made.pivots(made.tables[0])
    assert pivot.values == ["2", "4", "16"]
    assert means(pivot) == {
        "gcn": [None, 1, 2],
        "gcn (model.residual=false)": [None, None, 3],
        "gin (model.width=9)": [4, None, None],
    }
    assert "Along gcn, these change too: model.params." in str(made)


@pytest.mark.parametrize("by", ["model.layers", "model.width", "model.towers"])
@pytest.mark.parametrize("seed", range(3))
def test_a_pivot_shows_each_row_once_under_its_own_value(by, seed):
    draw = np.random.default_rng(seed)
    for score in range(15):
        keys = ("model.layers", "model.width", "model.args.towers")
        write_row("pna", [score], changes={key: int(draw.integers(1, 4)) for key in keys})
    made = report(by=by)
    (pivot,) = made.pivots(made.tables[0])
    cells = [
        cell for rows in pivot.lines.values() for cell in zip(pivot.values, rows, strict=True) if cell[1]
    ]
    assert sorted(row.mean for _, row in cells) == [row.mean for row in made.rows]
    assert all(value == str(row.changes[pivot.setting]) for value, row in cells)

"""Validation alone decides which of a model's rows may be bold or the reference."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy import stats

from gnnkit import InputError, report
from gnnkit.core.spec import Search
from tests.reporting.records import make_spec, write_result, write_row, write_search, write_unfinished

MINE = "my_layer.py:Mine"


def around(centre):
    return [centre - 0.01, centre, centre + 0.01]


def write_point(model, lr, val, test, **spec):
    write_row(model, around(test), changes={"optim.lr": lr}, result={"val": val}, **spec)


@pytest.fixture
def grid():
    """The point that is best on test is the worst on validation."""
    for lr, val, test in [(0.1, 0.5, 0.1), (0.2, 0.2, 0.3), (0.3, 0.4, 0.2)]:
        write_point(MINE, lr, val, test)
    write_row("gcn", around(0.6))


def test_only_the_validation_winner_is_bold_and_the_reference(grid, cli):
    done = cli("report", "--json", "--strict")
    found = json.loads(done.stdout)
    assert [(row["label"], row["winner"], row["trials"], row["bold"]) for row in found["rows"]] == [
        (f"{MINE} (optim.lr=0.2)", True, 3, True),
        ("gcn", True, 1, False),
        (f"{MINE} (optim.lr=0.3)", False, 3, False),
        (f"{MINE} (optim.lr=0.1)", False, 3, False),
    ]
    assert {row["reference"] for row in found["rows"]} == {f"{MINE} (optim.lr=0.2)"}
    assert found["warnings"] == [f"zinc: tuning is unequal: 3 trials for {MINE}; 1 trial for gcn"]
    assert done.exit_code == 1


@given(st.lists(st.floats(0.1, 0.9), min_size=3, max_size=3), st.sampled_from(["mae", "accuracy"]))
def test_no_test_score_changes_a_winner_even_in_a_tie(tests, metric):
    shutil.rmtree("runs", ignore_errors=True)
    better, worse = (0.2, 0.4) if metric == "mae" else (0.4, 0.2)
    for lr, val, test in zip([0.1, 0.2, 0.3], [worse, better, better], tests, strict=True):
        write_result(make_spec(changes={"optim.lr": lr}), test, val=val, metric=metric)
    assert [row.changes for row in report(winners=True).rows] == [{"optim.lr": 0.2}]


def test_balanced_targets_choose_the_winner_as_they_chose_the_epoch():
    write_result(make_spec(changes={"optim.lr": 0.1}), 1.0, val=1.0, val_balanced=0.9)
    write_result(make_spec(changes={"optim.lr": 0.2}), 2.0, val=2.0, val_balanced=0.5)
    assert [row.changes for row in report(winners=True).rows] == [{"optim.lr": 0.2}]


def test_a_setting_with_a_failed_seed_counts_as_tried_and_cannot_win():
    write_row("gcn", [0.1], changes={"optim.lr": 0.1})
    write_unfinished(make_spec("gcn", 95, changes={"optim.lr": 0.1}), "it diverged")
    write_unfinished(make_spec("gcn", changes={"optim.lr": 0.3}), "it diverged")
    write_row("gcn", [0.5, 0.6], changes={"optim.lr": 0.2})
    (row,) = report(winners=True).rows
    assert (row.changes, row.trials) == ({"optim.lr": 0.2}, 3)


def test_hiding_the_losers_changes_no_verdict_and_keeps_the_warning(grid):
    def verdicts(made):
        return [(row.label, row.p_holm, row.bold, row.trials) for row in made.rows if row.winner]

    whole, winners = report(), report(winners=True)
    assert verdicts(whole) == verdicts(winners) and len(winners.rows) == 2
    for made in (winners, report(only=["gcn", "*lr=0.1*"])):
        assert f"3 trials for {MINE}" in made.warnings[0]


def test_a_loser_may_be_named_as_the_reference_and_is_still_not_bold(grid):
    rows = {row.label: row for row in report(baseline=f"{MINE} (optim.lr=0.1)").rows}
    assert rows["gcn"].p == pytest.approx(stats.ttest_ind(around(0.6), around(0.1), equal_var=False).pvalue)
    assert [label for label, row in rows.items() if row.bold] == [f"{MINE} (optim.lr=0.2)"]


def test_a_search_is_one_row_that_counts_its_trials():
    write_search("gcn", [0.5, None, 0.3], around(0.4))
    write_search(MINE, [0.2, 0.6, 0.7], around(0.3), label="Ours")
    made = report()
    assert [(row.name, row.n, row.trials, row.winner) for row in made.rows] == [
        ("Ours", 3, 3, True),
        ("gcn", 3, 3, True),
    ]
    assert made.warnings == []
    assert f"Ours is {MINE} (optim.lr=0.1)." in str(made) and "gcn has optim.lr=0.3." in str(made)
    assert all(line.startswith("%") for line in made.render("latex").splitlines() if "Mine" in line)


def test_a_second_search_and_runs_by_hand_add_to_the_trials():
    write_search("gcn", [0.5, 0.3], around(0.4))
    write_search("gcn", [0.6, 0.7, 0.8], around(0.1), search_id="another")
    write_point("gcn", 0.9, 0.9, 0.2)
    (row,) = report(winners=True).rows
    assert (row.trials, row.mean) == (6, pytest.approx(0.4))


def test_a_search_without_final_runs_is_named():
    write_row("gin", around(0.4))
    trial = make_spec(search=Search("id", 41, {}, method="tpe", trial=1))
    write_result(trial, None, val=0.3, val_last_epoch=0.3)
    assert report().warnings == ["zinc: a search of gcn has no row, since no run of a winner has finished"]


@pytest.mark.parametrize(
    "options", [{}, {"winners": True}, {"by": "model.vn"}, {"ablate": f"{MINE} (model.args.vn=false)"}]
)
def test_an_edit_of_a_plug_in_is_marked_even_where_settings_tell_the_rows_apart(options):
    write_row(MINE, around(0.2), source="before", changes={"model.args.vn": False})
    write_row(MINE, around(0.4), source="after", changes={"model.args.vn": True})
    made = report(**options)
    assert all("source " in row.label and "source " in row.name for row in made.rows)
    assert [warning for warning in made.warnings if f"{MINE} was edited" in warning]
    assert all(
        len([*filter(None, line)]) == 1
        for pivot in made.pivots(made.tables[0])
        for line in pivot.lines.values()
    )


@pytest.mark.parametrize("edited", ["my.py:huber", "gcn"])
def test_an_edited_function_and_a_revised_model_are_marked_too(edited):
    for version in (1, 2):
        spec = make_spec(changes={"model.layers": version})
        if edited == "gcn":
            spec = replace(spec, model=replace(spec.model, revision=version))
        else:
            spec = replace(spec, settings=replace(spec.settings, sources={edited: str(version) * 64}))
        write_result(spec, version)
    mark = "revision 1" if edited == "gcn" else "source 111111111111"
    made = report(by="model.layers")
    assert made.rows[0].label == f"gcn (model.layers=1, {mark})"
    assert len(made.pivots(made.tables[0])[0].lines) == 2
    assert report(winners=True).warnings[0].startswith(f"{edited} was edited between rows")


def test_an_edit_between_two_datasets_gives_two_lines():
    write_row(MINE, around(0.2), source="before", label="Ours")
    write_row(MINE, around(0.2), source="after", label="Ours", dataset="esol")
    lines = report(winners=True, by="dataset").overview.lines
    assert len(lines) == 2 and all(line.startswith("Ours (source ") for line in lines)


@pytest.mark.parametrize(
    ("only", "kept"),
    [
        (["gcn"], ["gcn"]),
        (["GC*"], ["gcn", "gcn-mean"]),
        (["gin", "gcn"], None),
        (["Ours [x]", "gcn"], ["gcn", "Ours [x]"]),
    ],
)
def test_only_keeps_the_rows_that_fit(only, kept):
    for rank, (model, label) in enumerate([("gcn", None), ("gcn-mean", None), (MINE, "Ours [x]")], 1):
        write_row(model, around(rank), label=label)
    if kept is None:
        with pytest.raises(InputError, match="fits no row"):
            report(only=only)
    else:
        assert [row.name for row in report(only=only).rows] == kept


def test_an_ablation_pairs_the_seeds_as_scipy_does():
    full, without = [0.20, 0.35, 0.50, 0.26], [0.22, 0.36, 0.53, 0.28]
    write_row(MINE, full, label="Ours")
    write_row(MINE, without, label="No virtual node", changes={"model.args.vn": False})
    write_row(MINE, [0.3, 0.4], label="Two seeds", changes={"model.layers": 2})
    made = report(ablate="ours", winners=True)
    rows, expected = {row.name: row for row in made.rows}, stats.ttest_rel(without, full)
    difference = rows["No virtual node"].difference
    assert (difference.mean, difference.p) == pytest.approx((0.02, expected.pvalue))
    assert difference.interval == pytest.approx(tuple(expected.confidence_interval()))
    assert rows["Ours"].difference is None
    assert (rows["Two seeds"].difference.pairs, rows["Two seeds"].difference.mean) == (
        2,
        pytest.approx(0.075),
    )
    for format in ("table", "markdown", "latex", "html"):
        assert "+0.0070 to +0.0330" in made.render(format)


def test_an_ablation_without_a_shared_seed_says_so():
    write_row("gcn", [0.1, 0.2])
    for seed in (1, 2):
        write_result(make_spec("gin", seed), 0.3)
    made = report(ablate="gcn")
    assert made.warnings == ["zinc: no seed pairs gin with gcn"] and made.rows[1].p is None


def test_a_recipe_is_named_and_its_old_label_still_selects_it():
    changes = {"model.size_norm": True, "optim.patience": 5, "model.layers": 16}
    write_row("gcn", around(0.4), recipe="v1", changes=changes, departures={"model.layers": 16})
    write_row("gin", around(0.3))
    old = "gcn (model.size_norm=true, optim.patience=5, model.layers=16)"
    for name in (old, "gcn (recipe=v1, model.layers=16)"):
        assert report(baseline=name).rows[0].reference == old
    assert "\ngcn (recipe=v1, model.layers=16)  " in str(report())
    assert "Recipe v1 for gcn: model.size_norm=true, optim.patience=5." in str(report())

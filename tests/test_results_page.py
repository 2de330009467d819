"""The marked tables of docs/results.md and the README follow from results/."""

import shutil
from pathlib import Path
from statistics import fmean, pstdev

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gnnkit.core.errors import InputError
from gnnkit.core.spec import BEST_AVERAGED_EPOCH
from gnnkit.experiment.records import Data, RecordFile, ResultRecord, Scoring
from tests.reporting.records import SEEDS, make_spec, write_result
from tools.results import PAGES, Scores, refresh

ROOT = Path(__file__).parent.parent
PAGE = Path(PAGES[0])


def test_the_pages_are_up_to_date_and_show_every_record():
    scores = Scores(ROOT)
    for name in PAGES:
        text = (ROOT / name).read_text("utf-8")
        assert "\n<!-- scores:" in text
        assert text == scores.refreshed(ROOT / name), "run `make results`"
    assert not scores.unshown


def described(dataset, graphs=None):
    content_id = make_spec(version=f"{dataset}{graphs or ''}").dataset.content_id
    return Data(dataset, content_id, dataset, not graphs, graphs or 10_000)


def save(model, scores, dataset="zinc", *, changes=None, graphs=None, spec=None, scorings=(), **result):
    """A record for each score, which is the last epoch's. The best epoch's is 1 higher."""
    replaced = {key: make_spec().settings.flat()[key] for key in changes or {}}
    for seed, score in zip(SEEDS, scores, strict=False):
        version = f"{dataset}{graphs or ''}"
        made = make_spec(model, seed, dataset=dataset, version=version, changes=changes, **spec or {})
        record = ResultRecord(
            result=write_result(made, score + 1, test_last_epoch=score, **result).result(),
            data=described(dataset, graphs),
            replaced=replaced,
            curve=result.get("curve", []),
            scorings=[*scorings],
        )
        RecordFile.of(made, Path("results")).write(record)


def write_pages(text):
    for folder in ("docs", "tools"):
        Path(folder).mkdir(exist_ok=True)
    shutil.copy(ROOT / "tools/published.toml", "tools")
    Path("README.md").write_text("No table.\n")
    PAGE.write_text(text, "utf-8")


def shown(request):
    """The lines of the one table that a request gives, each by its headings."""
    write_pages(f"<!-- scores: {request} -->\n<!-- end -->\n")
    lines = Scores(Path()).refreshed(PAGE).splitlines()
    headings, _, *rows = (line[2:-2].split(" | ") for line in lines if line.startswith("|"))
    return [dict(zip(headings, row, strict=True)) for row in rows]


@given(st.lists(st.floats(0.1, 0.9), min_size=2, max_size=5), st.sampled_from(["last", "best"]))
def test_a_score_is_the_mean_and_the_population_deviation(scores, epoch):
    shutil.rmtree("results", ignore_errors=True)
    save("gcn", scores)
    (row,) = shown(f'rows.zinc = ["gcn"]\nscore = "{epoch}"')
    expected = fmean(scores) + (epoch == "best"), pstdev(scores)
    assert [*map(float, row["mean ± std"].split("±"))] == pytest.approx(expected, abs=6e-5)
    assert row["n"] == str(len(scores))
    assert row.get("reduced") == (f"{len(scores)} of 4 seeds" if len(scores) < 4 else None)


def test_a_new_record_outdates_its_table_and_the_prose_is_kept():
    save("gcn", [0.4])
    write_pages('Before \\1.\n\n<!-- scores: rows.zinc = ["*"] -->\nold\n<!-- end -->\n\nAfter ±.\n')
    refresh(Path())
    text = PAGE.read_text("utf-8")
    assert text.startswith("Before \\1.\n\n<!--") and text.endswith("-->\n\nAfter ±.\n") and "old" not in text
    assert Scores(Path()).refreshed(PAGE) == text
    save("gcn", [0.4, 0.5])
    assert "0.4500 ± 0.0500" in Scores(Path()).refreshed(PAGE)


def test_a_record_in_no_table_is_named_as_a_request_would_name_it():
    save("gcn", [0.4])
    save("gin", [0.3], changes={"model.layers": 8}, spec={"recipe": "v1"})
    write_pages('<!-- scores: rows.zinc = ["gcn"] -->\n<!-- end -->\n')
    with pytest.raises(InputError, match="in none of its tables") as caught:
        refresh(Path())
    assert "0.4000" in PAGE.read_text("utf-8")
    (row,) = shown(str(caught.value).splitlines()[-1])
    assert row["model"] == "gin (recipe=v1, model.layers=8)"


@pytest.mark.parametrize(
    ("options", "reduced"),
    [
        ({}, None),
        ({"changes": {"train.epochs": 100}}, "100 of up to 1,000 epochs"),
        ({"changes": {"train.epochs": 500}, "stopped_by": "optim.min_lr"}, None),
        ({"graphs": 500}, "500 training graphs, not the standard set"),
    ],
)
def test_a_reduced_run_says_so_beside_the_score_on_the_official_files(options, reduced):
    save("graphsage", [97.0] * 4, "mnist", metric="accuracy", **options)
    (row,) = shown('rows.mnist = ["graphsage"]')
    assert (row["published"], row.get("reduced")) == ("97.312 ± 0.097", reduced)


@pytest.mark.parametrize(("params", "published"), [(104_000, "1.431 ± 0.010"), (505_000, "1.402 ± 0.013")])
def test_a_shorter_run_stands_beside_the_recipes_score_for_its_size(params, published):
    save("graphsage", [1.5], "aqsol", changes={"train.epochs": 100}, params=params)
    (row,) = shown('rows.aqsol = ["graphsage"]')
    assert row["published"] == published


def test_a_published_score_stands_only_beside_its_own_model_and_recipe():
    for options in ({}, {"changes": {"model.layers": 8}}, {"spec": {"recipe": "pe"}, "graphs": None}):
        shutil.rmtree("results", ignore_errors=True)
        save("gin", [58.0], "cluster", metric="balanced-accuracy", **options)
        assert shown('rows.cluster = ["*"]')[0].get("published") == (None if options else "58.384 ± 0.236")
    for model in ("pna", "pna-no-scalers"):
        save(model, [-2.0], "multitask", metric="log10-mse")
    assert [row["published"] for row in shown('rows.multitask = ["pna", "pna-*"]')] == ["-2.97", "-"]


def test_missing_folds_are_a_reduction():
    for fold in range(4):
        spec = {"protocol": BEST_AVERAGED_EPOCH, "fold": fold, "folds": 10}
        save("gin", [85.0], "mutag", metric="accuracy", spec=spec, curve=[70.0, 90.0, 85.0])
    (row,) = shown(f'rows."mutag, {BEST_AVERAGED_EPOCH}" = ["gin"]\nscore = "best"\nseeds = 1')
    assert [row[key] for key in ("mean ± std", "published", "reduced")] == [
        "90.00 ± 0.00",
        "89.4 ± 5.6",
        "4 of 10 folds",
    ]
    assert "Published for gin: the test score at an optimistic epoch" in Scores(Path()).refreshed(PAGE)


def test_a_setting_gives_columns_and_keeps_the_reductions():
    save("gcn", [0.4] * 4)
    save("gcn", [0.3], changes={"model.layers": 16})
    assert shown('rows.zinc = ["gcn*"]\nby = "model.layers"') == [
        {
            "model": "gcn",
            "4": "0.4000 ± 0.0000",
            "16": "0.3000",
            "n": "4; 1",
            "published": "0.416 ± 0.006 at 4",
            "reduced": "1 of 4 seeds",
        }
    ]


def test_details_are_of_the_test_split():
    scorings = [
        Scoring(described("tsp"), split, "best", 0.8, {"nearest-neighbour f1": f1})
        for split, f1 in (("test", 0.69), ("val", 0.5))
    ]
    save("mlp", [0.5], "tsp", metric="f1", scorings=scorings)
    assert shown('rows.tsp = ["mlp"]\ndetails = true') == [{"model": "mlp", "nearest-neighbour f1": "0.690"}]


def test_a_headline_row_is_scored_by_the_rule_of_its_paper():
    save("pna", [-3.0], "multitask", metric="log10-mse")
    save("gin", [58.0], "cluster", metric="accuracy")
    rows = shown('rows = { multitask = ["pna"], cluster = ["gin"] }\nheadline = true')
    assert {row["data"]: row["mean ± std"] for row in rows} == {"multitask": "-2.0000", "cluster": "58.00"}


@pytest.mark.parametrize(
    ("marker", "cause"),
    [
        ('rows.zinc = ["gcn"] -->\n', "has no <!-- end -->"),
        (
            'rows.zinc = ["gcn"] -->\nProse.\n<!-- scores: rows.zinc = ["*"] -->\n<!-- end -->',
            "has no <!-- end",
        ),
        ('rows.zinc = ["gnc"] -->\n<!-- end -->', "'gnc' fits no row of zinc"),
        ('rows.znic = ["gcn"] -->\n<!-- end -->', "no record is of 'znic'"),
        ('rows.zinc = ["gcn"]\nscroe = "best" -->\n<!-- end -->', "scroe"),
        ('rows.zinc = ["gcn"]\nby = "depth" -->\n<!-- end -->', "no row has the setting 'depth'"),
        ("rows.zinc = [gcn] -->\n<!-- end -->", "Invalid value"),
    ],
)
def test_a_bad_marker_is_placed_and_nothing_is_lost(marker, cause):
    save("gcn", [0.4])
    write_pages(text := f"# Results\n\n<!-- scores: {marker}")
    with pytest.raises(InputError, match=f"results.md, line 3: .*{cause}"):
        refresh(Path())
    assert PAGE.read_text("utf-8") == text

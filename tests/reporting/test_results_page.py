"""docs/results.md follows from results/, and its verdicts from the scores."""

import re
import shutil
from pathlib import Path

import pytest

from gnnkit.core.runs import RunFolder
from gnnkit.core.spec import BEST_AVERAGED_EPOCH
from gnnkit.data.quick import QUICK_NOTE
from gnnkit.experiment.records import Data, RecordFile, ResultRecord, Scoring
from tests.reporting.records import SEEDS, make_spec, write_result
from tools.results_page import costs, goals, verdicts
from tools.results_page.__main__ import write
from tools.results_page.lines import read_lines
from tools.results_page.page import PLOTS, page, readme
from tools.results_page.plots import plots_of

ROOT = Path(__file__).parent.parent.parent


def test_the_page_and_the_readme_are_up_to_date():
    lines, stale = read_lines(ROOT / "results"), "run `make results`"
    assert (ROOT / "docs" / "results.md").read_text("utf-8") == page(lines), stale
    assert (ROOT / "README.md").read_text("utf-8") == readme(ROOT / "README.md", lines), stale
    drawn = {path.stem for path in (ROOT / "docs" / PLOTS).glob("*.svg")}
    assert drawn == {plot.name for goal in goals.GOALS for plot in plots_of(goal, lines)}, stale


def described(dataset, graphs=None):
    name = f"{dataset}{graphs or ''}"
    return Data(dataset, make_spec(version=name).dataset.content_id, dataset, not graphs, graphs or 10_000)


def save(
    model, scores, dataset="zinc", *, changes=None, usual=None, graphs=None, spec=None, scored=(), **result
):
    """A record for each score, which is the last epoch's. `usual` holds the recipe's values of `changes`."""
    data, curve = described(dataset, graphs), result.pop("curve", [])
    for seed, score in zip(SEEDS, scores, strict=False):
        made = make_spec(
            model, seed, dataset=dataset, version=f"{dataset}{graphs or ''}", changes=changes, **spec or {}
        )
        fields = {"test_last_epoch": score, "curve": curve} | result
        run = write_result(made, score + 1, **fields)
        replaced = {key: make_spec().settings.flat()[key] for key in changes or {}} | (usual or {})
        record = ResultRecord(
            result=RunFolder(run.path).result(), data=data, replaced=replaced, curve=curve, scorings=[*scored]
        )
        RecordFile.of(made, Path("results")).write(record)


def status(goal):
    return verdicts.status(goal, read_lines(Path("results")))


def line_of(start):
    return next(line for line in page(read_lines(Path("results"))).split("\n") if line.startswith(start))


def test_every_bound_has_its_published_score():
    wants = [want for goal in goals.GOALS if goal.margin for want in goal.wants]
    assert all(goals.published(w.dataset, model, w.recipe, w.protocol) for w in wants for model in w.models)
    assert goals.published("zinc", "gcn", "default", "fixed").mean == 0.416
    assert goals.published("zinc", "gcn-mean", "v1", "fixed").mean == 0.469
    assert goals.published("cluster", "gin", "default", "fixed").mean == 58.384


@pytest.mark.parametrize(
    ("model", "scores", "verdict"),
    [
        ("gcn", [0.436] * 4, "| met: at most 0.436 |"),
        ("gcn", [0.437] * 4, "| not met: at most 0.436 |"),
        ("gin", [0.416] * 4, "| met: at most 0.417 |"),
        ("gcn", [0.1] * 3, "| not judged: at most 0.436; needs 4 seeds | 3 of 4 seeds |"),
        ("pna", [0.2] * 2, "| met: at most 0.208 | 2 of 4 seeds |"),
    ],
)
def test_a_bound_is_judged_at_the_last_epoch_on_enough_seeds(model, scores, verdict):
    save(model, scores)
    assert verdict in line_of(f"| {model} |")
    assert status(goals.ZINC).startswith("**not met**" if "not met" in verdict else "not judged")


def test_a_goal_is_met_only_by_all_its_runs_in_full():
    capped = {"changes": {"train.epochs": 100}, "usual": {"train.epochs": 1000}}
    save("mlp", [94.4], "mnist", metric="accuracy")
    save("graphsage", [99.0], "mnist", metric="accuracy", **capped)
    save("graphsage", [99.0], "mnist", metric="accuracy", graphs=500)
    save("graphsage", [99.0], "mnist", metric="accuracy", changes={"model.layers": 8})
    save("graphsage", [99.0], "mnist", metric="accuracy", graphs=9, spec={"data_notes": [QUICK_NOTE]})
    text = page(read_lines(Path("results")))
    assert status(goals.MNIST).startswith("not judged: 1 of 2")
    assert "100 of up to 1,000 epochs" in text and "500 training graphs" in text and "9 training" not in text
    assert "97.312 ± 0.097 †" in text and "† Published on the authors' own files" in text
    assert "graphsage (model.layers=8)" in text.partition("## Other runs")[2]

    save("graphsage", [96.4], "mnist", metric="accuracy", stopped_by="optim.min_lr", **capped)
    assert status(goals.MNIST) == "**met**"


@pytest.mark.parametrize(
    ("rule", "score", "graphs", "expected"),
    [
        (0.694, 0.75, 1000, "**met**, on reduced"),
        (0.694, 0.69, 1000, "**not"),
        (0.68, 0.75, 1000, "**not"),
        (0.694, 0.75, 999, "not judged"),
    ],
)
def test_tsp_is_judged_against_the_recorded_rule(rule, score, graphs, expected):
    scoring = Scoring(described("tsp", graphs), "test", "best", score, {verdicts.NEAREST: rule})
    save("gatedgcn-e", [score], "tsp", metric="f1", graphs=graphs, scored=[scoring])
    assert status(goals.TSP).startswith(expected)


def save_multitask(model, own, larger, epochs=500):
    scored = [
        Scoring(
            described(name),
            "test",
            "best",
            value,
            {},
            -1.0,
            {},
            {n: (value + n / 200, -1.0) for n in range(20, 50)},
        )
        for name, value in (("multitask", own), ("multitask-large", larger))
    ]
    save(
        model,
        [own - 1],
        "multitask",
        metric="log10-mse",
        scored=scored,
        epochs=epochs,
        test_details={"diameter": own},
    )


def test_multitask_needs_every_model_on_both_sizes():
    for rank, want in enumerate(goals.MULTITASK.wants):
        assert not status(goals.MULTITASK).startswith("**")
        save_multitask(want.models[0], -3 + rank / 10, -2 + rank / 10)
    assert status(goals.MULTITASK) == "**met**"
    for own, larger, epochs, expected in (
        (-2, -2.5, 500, "**not"),
        (-2, -0.5, 500, "**not"),
        (-2, -1.5, 499, "not"),
    ):
        save_multitask("gat", own, larger, epochs)
        assert status(goals.MULTITASK).startswith(expected)


def save_ablations(without):
    for model in ("gcn", "gatedgcn"):
        save(model, [0.4])
        save(model, [0.45], changes={"model.residual": False})
        save(model, [0.5], changes={"model.batch_norm": False})
        save(model, [0.3], changes={"model.layers": 16})
        save(model, [without], changes={"model.layers": 16, "model.residual": False})


@pytest.mark.parametrize(
    ("without", "expected"), [(0.6, "**met**"), (0.25, "**not met**: 2 of 2 checks failed")]
)
def test_ablations_are_paired(without, expected):
    save_ablations(without)
    assert status(goals.ABLATIONS) == expected
    assert line_of("| residuals off | gcn (model.layers=16)").endswith(f"| {without - 0.3:+.3f} |")
    assert line_of("| norms off | gcn |").endswith("| +0.100 |")


def save_folds(unfinished=None):
    for protocol, curve in (("k-fold", []), (BEST_AVERAGED_EPOCH, [70.0, 90.0, 85.0])):
        for fold in range(4 if protocol == unfinished else 10):
            spec = {"protocol": protocol, "fold": fold, "folds": 10}
            save("gin", [85.0 if curve else 79.0], "mutag", metric="accuracy", spec=spec, curve=curve)


def test_the_optimistic_rule_is_set_against_both_others():
    save_folds()
    assert "| mutag | gin | +5.00 | +10.00 |" in page(read_lines(Path("results")))
    assert status(goals.TU) == "incomplete: 2 of 18 configurations"


@pytest.mark.parametrize(
    ("unfinished", "expected"), [("k-fold", ["| mutag | gin | +5.00 |"]), (BEST_AVERAGED_EPOCH, [])]
)
def test_the_rules_are_compared_on_all_folds_or_not_at_all(unfinished, expected):
    save_folds(unfinished)
    lines = page(read_lines(Path("results"))).splitlines()
    assert [line for line in lines if line.startswith("| mutag | gin |")] == expected


def test_costs_come_from_records_where_there_are_any():
    estimated, _ = costs.goal_cost(goals.MNIST, [])
    save("gcn", [0.4], epochs=50, seconds_per_epoch=7.0)
    save("gcn", [0.4], changes={"model.residual": False}, epochs=50, seconds_per_epoch=7.0)
    lines = read_lines(Path("results"))
    cost, missing = costs.goal_cost(goals.Goal("", [goals.Want("zinc", ("gcn",), 4)]), lines)
    assert (cost, missing) == (costs.Cost(3, 3 * 50 * 7, 3), ["gcn"])
    assert (estimated.runs, estimated.measured) == (2, 0)
    total, left = costs.study_cost("zinc", lines)
    assert (total, left.runs, left.measured) == (13 * 4, 13 * 4 - 1, 3)


def test_writing_twice_gives_the_same_bytes_and_every_plot_is_linked():
    shutil.copy(ROOT / "README.md", "README.md")
    save_ablations(0.6)
    save_folds()
    save_multitask("pna", -3, -2)
    for layers in (2, 3):
        save("gcn", [80.0, 82.0], "cora", metric="accuracy", changes={"model.layers": layers})
    written = []
    for _ in range(2):
        write(Path())
        written.append({path: path.read_bytes() for path in [Path("README.md"), *Path("docs").rglob("*.*")]})
    assert written[0] == written[1] and "| gcn | 100,000 | 1 | 0.400 |" in Path("README.md").read_text(
        "utf-8"
    )
    linked = re.findall(r"!\[.*\]\((.*)\)", Path("docs/results.md").read_text("utf-8"))
    assert len(linked) == 4 and all(len(written[0][Path("docs", each)]) < 50_000 for each in linked)

"""Result records, and the shipped ones as baselines."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gnnkit
from gnnkit.core.errors import InputError
from gnnkit.core.spec import BEST_AVERAGED_EPOCH
from gnnkit.experiment import records
from gnnkit.experiment.records import find_records
from tests.reporting.records import machine, make_spec, write_result, write_row, write_unfinished

SAMPLES = Path(__file__).parent.parent / "samples"


def only_record(folder="results"):
    (file,) = find_records(Path(folder))
    return file


@pytest.mark.parametrize("score", ["best", "last"])
def test_records_give_the_report_of_their_runs_and_count_once_beside_them(score):
    write_row("gcn", [1.0, 3.0], result={"test_last_epoch": 5.0})
    for fold, curve in enumerate([[50.0, 90.0, 70.0], [60.0, 40.0, 80.0]]):
        spec = make_spec("gin", dataset="mutag", protocol=BEST_AVERAGED_EPOCH, fold=fold, folds=2)
        write_result(spec, 10.0, metric="accuracy", curve=curve)
    expected = gnnkit.report("runs", score=score, save_records="results")
    assert expected.rows[0].scores == ([70, 80] if score == "best" else [10, 10])
    for paths in (["results"], ["results", "runs"], ["."], ["results/mutag", "results/zinc"]):
        assert gnnkit.report(paths, score=score).render("csv") == expected.render("csv")


def test_an_unfinished_run_gets_no_record_and_an_empty_folder_is_no_error(cli):
    write_unfinished(make_spec())
    assert cli("report", "--save-records", "results").exit_code == 0
    done = cli("report", "results")
    assert (done.exit_code, done.stdout.strip()) == (0, "No run has finished.")


def test_saving_says_how_many_records_it_saved(cli):
    write_result(make_spec(), 1.0)
    assert "Saved 1 record in results" in cli("report", "--save-records", "results").stderr


def test_a_run_trained_again_replaces_its_record_with_a_warning(caplog):
    for test, weights in ((1.0, "a"), (2.0, "b")):
        write_result(make_spec(), test, weights_id=weights)
        gnnkit.report(save_records="results")
    assert only_record().result().test == 2 and caplog.text.count("is replaced") == 1
    assert "cannot say its size; give --data-dir" in caplog.text


def test_the_sample_of_version_1_is_read():
    (row,) = gnnkit.report(SAMPLES / "record-v1").rows
    (run,) = (SAMPLES / "run-v1" / "finished").rglob("result.json")
    record = only_record(SAMPLES / "record-v1").read()
    assert row.scores == [json.loads(run.read_text())["test"]] == [pytest.approx(record.scorings[0].value)]
    assert record.data.name == "molecules" and record.replaced["train.epochs"] == 1000


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "upgrade gnnkit"),
        ('"test":', '"tset":', "damaged file"),
    ],
)
def test_a_bad_record_is_named(old, new, message):
    shutil.copytree(SAMPLES / "record-v1", "results")
    path = only_record().path
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"seed-41.record.json: .*{message}"):
        gnnkit.report("results")


def test_saving_needs_no_torch_and_writes_no_path():
    sample = SAMPLES / "run-v1"
    script = f"""if True:
        import sys, gnnkit
        gnnkit.report({str(sample / "finished")!r}, save_records="results", data_dir={str(sample / "data")!r})
        gnnkit.report("results", with_baselines=True)
        assert "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)
    text = only_record().path.read_text()
    assert only_record().read().data.standard is False
    assert "samples" not in text and "safetensors" not in text and len(text) < 4000


def test_eval_adds_its_scores_and_saving_again_keeps_them(cli):
    for name in ("multitask", "multitask-large"):
        gnnkit.generate(name, n=8, workers=1)
    gnnkit.train("gcn", "multitask", epochs=1)
    for other in ([], ["--dataset", "multitask-large"], []):
        done = cli("eval", *other, "--save-records", "results", "--json")
    gnnkit.report(save_records="results")
    record, printed = only_record().read(), json.loads(done.stdout)["results"][0]["multitask"]
    own, larger = sorted(record.scorings, key=lambda each: each.data.entry)
    assert (own.value, own.mean_predictor) == (record.result.test, printed["overall"]["mean_predictor"])
    assert {task: pair[0] for task, pair in own.by_task.items()} == record.result.test_details
    assert min(larger.by_size) == 20 and (record.data.train_size, record.replaced) == (
        8,
        {"train.epochs": 10000},
    )


@pytest.fixture
def shipped(monkeypatch):
    for model, scores in (("gcn", [1.0, 2.0]), ("gin", [3.0, 4.0, 5.0])):
        write_row(model, scores, result={"root": "theirs"})
    write_row("gat", [6.0], version="another split", result={"root": "theirs"})
    write_row("pna", [7.0], protocol="k-fold", result={"root": "theirs"})
    gnnkit.report("theirs", save_records="shipped")
    monkeypatch.setattr(records, "shipped_folder", lambda: Path("shipped"))


def test_baselines_join_where_they_match_and_never_a_row_of_the_users(shipped, cli):
    write_result(make_spec("gcn", 7, dataset="my-zinc", version="zinc"), 9.0)
    write_unfinished(make_spec("gin"))
    rows = json.loads(cli("report", "--with-baselines", "--json").stdout)["rows"]
    assert [(row["dataset"], row["label"], sorted(row["scores"]), row["shipped"]) for row in rows] == [
        ("my-zinc", "gin (shipped)", [3, 4, 5], True),
        ("my-zinc", "gcn", [9], False),
    ]
    made = gnnkit.report(with_baselines=True, baseline="gin", by="model.layers")
    for format in ("table", "csv", "markdown", "latex", "html"):
        assert "gin (shipped)" in made.render(format)
    assert len(gnnkit.report().rows) == 1


def test_baselines_from_the_same_machines_share_a_note(monkeypatch):
    for model, machines in (("gcn", "AB"), ("gin", "BA")):
        for seed, hardware in enumerate(machines):
            write_result(make_spec(model, seed), 1.0 + seed, root="theirs", environment=machine(hardware))
    gnnkit.report("theirs", save_records="shipped")
    monkeypatch.setattr(records, "shipped_folder", lambda: Path("shipped"))
    write_row("mlp", [9.0])
    text = gnnkit.report(with_baselines=True).render("markdown")
    assert text.count("not trained or timed here") == 1


def test_a_table_without_baselines_is_named(shipped):
    write_row("gcn", [9.0], version="a smaller zinc")
    made = gnnkit.report(with_baselines=True)
    assert len(made.rows) == 1 and "zinc: no shipped baseline matches" in made.warnings[0]


def test_the_records_that_ship_are_found():
    assert (records.shipped_folder() / records.MARKER).is_file()


def test_a_baseline_that_lacks_folds_is_warned_of(monkeypatch):
    for model, root, held in (("gcn", "theirs", 2), ("gin", "theirs", 3), ("mlp", "runs", 3)):
        for fold in range(held):
            write_result(make_spec(model, protocol="k-fold", fold=fold, folds=3), 1.0 + fold, root=root)
    gnnkit.report("theirs", save_records="shipped")
    monkeypatch.setattr(records, "shipped_folder", lambda: Path("shipped"))
    assert gnnkit.report(with_baselines=True).warnings == [
        "zinc, k-fold: gcn has 2 of its 3 scores among the shipped records"
    ]


def test_a_baseline_that_diverged_is_warned_of_where_it_is_printed(monkeypatch):
    write_result(make_spec("gcn", 95), 0.2, root="theirs", val_last_epoch=3.0)
    write_result(make_spec("gin"), 0.2, root="theirs")
    write_result(make_spec("gin", changes={"optim.lr": 0.5}), 0.2, root="theirs", val_last_epoch=3.0)
    write_result(make_spec("mlp"), 0.7)
    gnnkit.report("theirs", save_records="shipped")
    monkeypatch.setattr(records, "shipped_folder", lambda: Path("shipped"))
    expected = (
        "zinc: the recorded run of gcn with seed 95 diverged, and is counted: "
        "its validation mae went from 0.2 at epoch 1 to a final 3"
    )
    assert gnnkit.report(with_baselines=True).warnings == [expected]
    assert sum(" diverged" in warning for warning in gnnkit.report("shipped").warnings) == 2


@pytest.mark.parametrize(
    ("params", "recipe", "expected"),
    [
        (100_000, "default", 0.1),
        (130_000, "default", 0.1),  # nearer to the five layers, but of the same budget as the four
        (480_000, "default", 0.3),
        (2_000_000, "default", 0.1),
        (0, "default", 0.1),
        (100_000, "pe", 0.4),
        (480_000, "pe", 0.3),
        (100_000, "v1", 0.1),
    ],
)
def test_the_printed_baseline_is_of_the_users_recipe_and_budget(monkeypatch, params, recipe, expected):
    for score, size, spec in [
        (0.1, 103_000, {}),
        (0.2, 128_000, {"changes": {"model.layers": 5}}),
        (0.3, 505_000, {"changes": {"model.layers": 16}}),
        (0.4, 104_000, {"changes": {"optim.lr": 0.1}, "recipe": "pe"}),
    ]:
        write_row("gcn", [score], result={"root": "elsewhere", "params": size}, **spec)
    gnnkit.report("elsewhere", save_records="shipped")
    monkeypatch.setattr(records, "shipped_folder", lambda: Path("shipped"))
    write_row("mine", [0.5], result={"params": params}, recipe=recipe)
    (table,) = gnnkit.report(with_baselines=True).tables
    assert [row.mean for row in table.rows if row.shipped] == [expected]
    assert len(table.unprinted) == 3

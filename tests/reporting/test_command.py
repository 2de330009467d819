import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.reporting.records import make_spec, write_history, write_result, write_row, write_unfinished


@pytest.fixture(autouse=True)
def folders(own_folders):
    return write_row("gcn", [1.0, 3.0], result={"test_last_epoch": 5.0})


def test_json_holds_the_promised_keys(cli):
    write_row("gin", [4.0], changes={"model.layers": 8})
    done = cli("report", "runs", "--json", "--data-dir", "nowhere")
    document = json.loads(done.stdout)
    keys = ("dataset", "model", "params", "metric", "n", "mean", "std", "changes")
    assert [[row[key] for key in keys] for row in document["rows"]] == [
        ["zinc", "gcn", 100_000, "mae", 2, 2, pytest.approx(2**0.5), {}],
        ["zinc", "gin", 100_000, "mae", 1, 4, None, {"model.layers": 8}],
    ]
    (warning,) = document["warnings"]
    assert done.exit_code == 0 and warning in done.stderr


def test_options_reach_the_numbers(cli):
    write_result(make_spec(), 7.0, root="other")
    assert "2.0000 ± 1.4142" in cli("report").stdout
    assert "2.0000 ± 1.0000" in cli("report", "--ddof", 0).stdout
    assert "5.0000 ± 0.0000" in cli("report", "--score", "last").stdout
    assert "7.0000" in cli("report", "--runs-dir", "other").stdout
    (pivot,) = json.loads(cli("report", "--by", "model.layers", "--json").stdout)["pivots"]
    assert [(cell["line"], cell["value"], cell["mean"]) for cell in pivot["cells"]] == [("gcn", 4, 2)]


def test_strict_fails_on_a_warning_and_still_prints(cli):
    assert cli("report", "--strict").exit_code == 0
    write_unfinished(make_spec(seed=1))
    done = cli("report", "--strict")
    assert (done.exit_code, cli("report").exit_code) == (1, 0)
    assert "2.0000" in done.stdout and "seed-1 is left out" in done.stdout


@pytest.mark.parametrize(
    ("name", "format"), [("a.md", "markdown"), ("b/a.TEX", "latex"), ("a.csv", "csv"), ("a.json", "json")]
)
def test_out_takes_its_format_from_the_ending(cli, name, format):
    assert cli("report", "--out", name).stdout == ""
    assert Path(name).read_text(encoding="utf-8") == cli("report", "--format", format).stdout != ""


def test_out_writes_through_a_link(cli):
    Path("link.csv").symlink_to("table.csv")
    cli("report", "--out", "link.csv")
    assert Path("link.csv").is_symlink() and Path("table.csv").read_text().startswith("dataset,")


def test_json_prints_beside_a_saved_format(cli):
    done = cli("report", "--json", "--format", "csv", "--out", "table.md")
    assert json.loads(done.stdout)["rows"][0]["mean"] == 2
    assert Path("table.md").read_text().startswith("dataset,model,")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "nowhere: no such folder"),
        (["--format", "latx"], "Did you mean 'latex'"),
        (["--score", "first"], "unknown score 'first'"),
        (["--ddof", 2], "--ddof takes"),
        (["--by", "model.layer"], "Did you mean 'model.layers'"),
        (["--baseline", "mlp"], "names no row"),
        (["--json", "--format", "csv"], "cannot both print"),
        (["--out", "runs"], "runs: cannot write"),
        (["--out", "."], "cannot write"),
        (["--tensorboard", "logs"], "no run has a history.json"),
    ],
)
def test_wrong_usage(cli, arguments, message):
    done = cli("report", *arguments)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[]}", "", "damaged file"),
        ('"test":1.0', '"test":"high"', "$.test"),
        ('"test":1.0', '"test":null', "only a trial may lack its test scores"),
        ('"format_version":1', '"format_version":99', "upgrade gnnkit"),
    ],
)
def test_a_damaged_result_is_an_error_that_names_it(cli, folders, old, new, cause):
    file = folders[0].result_file
    file.write_text(file.read_text().replace(old, new))
    done = cli("report", "runs")
    assert done.exit_code == 2 and str(file) in done.stderr and cause in done.stderr


def test_out_never_overwrites_a_result(cli, folders):
    file = folders[0].result_file
    before = file.read_bytes()
    assert cli("report", "--out", file).exit_code == 2
    assert file.read_bytes() == before


def test_no_format_imports_torch_or_a_plug_in():
    Path("mine.py").write_text("raise SystemExit('imported')")
    write_row("mine.py:Mine", [1.0, 2.0], source="mine")
    script = """if True:
        import sys
        from gnnkit.cli.app import build_app
        for format in ("table", "json", "csv", "markdown", "latex", "html"):
            build_app()(["report", "--format", format], standalone_mode=False)
        assert not {"torch", "dgl", "mine", "scipy"} & set(sys.modules)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert "<!DOCTYPE html>" in done.stdout


def test_tensorboard_reads_the_histories_back(cli, folders):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    running = write_unfinished(make_spec("../gin"))
    curves = {folders[0]: [0.5, 0.25, 0.125], running: [0.75]}
    for folder, curve in curves.items():
        write_history(folder, curve)
    for _ in range(2):
        assert cli("report", "--tensorboard", "logs").exit_code == 0
    for folder, curve in curves.items():
        logs = events.EventAccumulator(str("logs" / folder.path.relative_to("runs"))).Reload()
        assert [(each.step, each.value) for each in logs.Scalars("mae/val")] == list(enumerate(curve, 1))
        assert logs.Scalars("loss/val")[0].value == 2


def test_tensorboard_names_its_extra_when_missing(cli, folders, monkeypatch):
    write_history(folders[0], [0.5])
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    done = cli("report", "--tensorboard", "logs")
    assert done.exit_code == 2 and "pip install tensorboard" in done.stderr


def test_runs_in_a_linked_folder_are_counted_once(cli, tmp_path):
    write_result(make_spec("gin"), 7.0, root="scratch")
    Path("runs/linked").symlink_to(tmp_path / "scratch")
    Path("scratch/back").symlink_to(tmp_path / "runs")
    Path("runs/unmounted").symlink_to("nowhere")
    done = cli("report", "runs", "--json")
    rows = json.loads(done.stdout)["rows"]
    assert [(row["model"], row["scores"]) for row in rows] == [("gcn", [1, 3]), ("gin", [7])]
    assert "runs/unmounted cannot be searched for runs" in done.stderr

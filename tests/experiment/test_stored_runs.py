"""Yesterday's runs: their kept source, `list runs`, `diff` and `clean`."""

import json
import shlex
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gnnkit
from gnnkit.core.files import sole_writer
from gnnkit.core.runs import RunFolder
from gnnkit.plugins.finding import find_plugin
from gnnkit.plugins.kept import keep_plugins, why_stale, write_sources
from gnnkit.plugins.naming import NamedCode
from tests.molecules import molecules
from tests.plugins.writing import QUICK, layer, write

MARKING = "open('imported', 'w').close(); from parts.scale import SCALE"


@pytest.fixture
def train():
    data = molecules(train=8)
    write("parts/scale.py", "SCALE = 1\n")
    return lambda model, settings=None, **options: gnnkit.train(
        model, data, settings=QUICK | (settings or {}), **options
    )[0]


def listed(cli, *arguments):
    result = cli(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return {run["path"]: run for run in json.loads(result.stdout)["runs"]}


def test_a_stale_run_is_passed_over_and_can_be_scored_from_its_kept_source(train, cli):
    old, plain = train(layer(setup=MARKING)), train("gcn")
    write("parts/scale.py", "SCALE = 2\n")
    Path("imported").unlink()
    assert not list(old.path.rglob("*.py"))

    result = cli("eval", "--json")
    assert [each["path"] for each in json.loads(result.stdout)["results"]] == [str(plain.path)]
    assert result.exit_code == 0 and "parts/scale.py has changed" in result.stderr
    assert cli("eval", "--max", 1e9).exit_code == 1
    assert cli("eval", old.path, "--model", "mine.py:Mine").exit_code == 2

    refused = cli("info", old.path, "--source", ".")
    assert refused.exit_code == 2 and Path("parts/scale.py").read_text() == "SCALE = 2\n"
    advice = cli("info", old.path, "--source", "as it was").stdout.rpartition("gnnkit ")[2]
    assert not Path("imported").exists()
    assert json.loads(cli(*shlex.split(advice), "--json").stdout)["results"][0]["value"] == old.result.test


def test_each_run_of_a_folder_takes_its_own_code(train):
    first, second = train(layer()), train(layer(setup="self.other = 1", path="other.py"))
    scored = gnnkit.evaluate(first.path.parents[1], model=["other.py", "mine.py:Mine"])
    assert {each.path: each.value for each in scored} == {
        run.path: run.result.test for run in (first, second)
    }
    assert [each.path for each in gnnkit.evaluate(first.path.parents[1], model="other.py")] == [second.path]
    assert gnnkit.evaluate(first)[0].value == first.result.test


@settings(max_examples=8)
@given(
    comment=st.text(st.characters(codec="latin-1", exclude_characters="\0\r\n"), max_size=8),
    ending=st.sampled_from(["\n", "\r\n"]),
    in_package=st.booleans(),
    shared=st.booleans(),
)
def test_written_sources_have_the_hashes_of_the_run(tmp_path_factory, comment, ending, in_package, shared):
    home = tmp_path_factory.mktemp("project")
    for number, name in enumerate(["model", "loss"]):
        write(home / name / "utils.py", f"N = {0 if shared else number}\n")
        lines = ["# coding: latin-1", f"# {comment}", "from . import utils" if in_package else "import utils"]
        (home / name / f"{name}.py").write_bytes(ending.join(lines).encode("latin-1"))
        if in_package:
            write(home / name / "__init__.py", "")
    names = ["model/model.py:Mine", "model/model.py:heat", "loss/loss.py:huber"]
    plugins, run = tuple(find_plugin(f"{home}/{name}") for name in names), RunFolder(home / "runs/one")
    keep_plugins(run, plugins)
    assert why_stale(run) is None
    _, written = write_sources(run, home / "old")
    assert [find_plugin(name).source_id for name in written] == [each.source_id for each in plugins]
    assert NamedCode([f"{home}/{name}" for name in names[::2]]).plugins_of(run) == plugins
    write(home / "loss/utils.py", "N = 5\n")
    assert why_stale(run).endswith("utils.py has changed")


def test_kept_text_that_was_damaged_is_refused(train, cli):
    run = train(layer())
    (text,) = run.path.glob("source/*")
    text.write_text("pass")
    result = cli("info", run.path, "--source", "old")
    assert result.exit_code == 2 and text.name in result.stderr and not Path("old").exists()


def test_a_move_makes_no_run_stale(train, cli):
    run = train(layer(path="project/mine.py"), runs_dir="project/runs")
    shutil.copytree("project/runs", "copied")
    assert [each["stale"] for each in listed(cli, "list", "runs", "--runs-dir=copied").values()] == [False]
    Path("project").rename("moved")
    moved = RunFolder(Path("moved", *run.path.parts[1:]))
    assert why_stale(moved) is None
    Path("moved/mine.py").rename("mine.py")
    assert why_stale(moved) == "mine.py is gone"
    assert train("mine.py:Mine", runs_dir="moved/runs").skipped and why_stale(moved) is None


def test_list_and_clean(train, cli, tmp_path):
    assert listed(cli, "list", "runs") == listed(cli, "clean") == {}
    stale, good = str(train(layer(), tag="[red]first").path), str(train("gcn", tag="old").path)
    assert train("gcn", tag="baseline").skipped
    with pytest.raises(gnnkit.RunFailed):
        train("mlp", {"optim.lr": 1e30, "train.epochs": 3})
    layer(setup="self.edited = True")
    runs = listed(cli, "list", "runs")
    (failed,) = runs.keys() - {stale, good}
    assert [
        tuple(runs[path][key] for key in ("model", "state", "tag", "stale")) for path in (stale, good, failed)
    ] == [
        ("mine.py:Mine", "finished", "[red]first", True),
        ("gcn", "finished", "baseline", False),
        ("mlp", "failed", None, False),
    ]
    assert abs(datetime.fromisoformat(runs[good]["started"]) - datetime.now(UTC)) < timedelta(minutes=10)
    assert "[red]first" in cli("list", "runs").stdout

    assert listed(cli, "clean").keys() == {stale, failed}
    assert listed(cli, "clean", "--stale").keys() == {stale}
    with sole_writer(Path(stale)):
        assert listed(cli, "clean", "--stale", "--yes") == {}
    assert listed(cli, "list", "runs") == runs
    Path(failed, "notes.md").write_text("mine")
    assert listed(cli, "clean", "--failed", "--yes").keys() == {failed}
    assert [each.name for each in Path(failed).iterdir()] == ["notes.md"]
    assert cli("clean", "--yes").exit_code == 0
    assert listed(cli, "list", "runs").keys() == {good} and not Path(stale).parent.exists()


def test_diff_shows_settings_source_and_scores(train, cli):
    first = train(layer())
    second = train(layer(setup="self.name = '[bold]'"), {"model.layers": 3})
    found = json.loads(cli("diff", first.path, second.path, "--json").stdout)
    assert found["settings"].keys() == {"model.layers", "hash of mine.py:Mine"}
    assert (found["settings"]["model.layers"], found["environment"]) == ([2, 3], {})
    assert found["scores"]["test"] == [first.result.test, second.result.test]
    changed = ["-        pass", "+        self.name = '[bold]'"]
    assert [line for line in found["source"].splitlines()[2:] if line[0] in "+-"] == changed
    assert "\n".join(changed) in cli("diff", first.path, second.path).stdout


def test_runs_of_the_first_release_are_listed_and_compared(cli):
    shutil.copytree(Path(__file__).parents[1] / "samples/run-v1", "old")
    runs = listed(cli, "list", "runs", "--runs-dir=old")
    assert sorted((run["state"], run["stale"]) for run in runs.values()) == [
        ("finished", False),
        ("stopped", False),
    ]
    assert json.loads(cli("diff", *runs, "--json").stdout)["settings"] == {}

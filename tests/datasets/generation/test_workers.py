import os
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from gnnkit.core.errors import GnnkitError, InputError, Stopped
from gnnkit.core.seeds import stream
from gnnkit.data.store import list_versions
from gnnkit.datasets.generation.generate import generate
from gnnkit.executors import workers
from tests.data.builders import write_folder

ROOT = Path(__file__).parents[3]
TARGETS = [np.float32(stream(0, "y", index).random()) for index in range(6)]


@pytest.fixture(autouse=True)
def installed_package(tmp_path, monkeypatch):
    """The fragile source, as a package would add it."""
    metadata = {
        "METADATA": "Metadata-Version: 2.1\nName: fragile\nVersion: 1\n",
        "entry_points.txt": "[gnnkit.datasets]\nfragile = tests.datasets.generation.fragile_source\n",
    }
    site = write_folder(tmp_path / "site" / "fragile-1.dist-info", metadata).parent
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(site), str(ROOT)]))
    (tmp_path / "log").mkdir()


def attempts():
    return Counter(int(path.stem) for path in Path("log").iterdir())


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_a_killed_worker_costs_one_attempt_and_changes_nothing(caplog):
    Path("die-once-2").touch()
    dataset = generate("fragile", n=4, workers=2, settings={"shard_size": 4})
    assert "its worker died with SIGKILL" in caplog.text
    assert dataset.read().graph["y"].tolist() == TARGETS
    assert attempts() == {0: 1, 1: 1, 2: 2, 3: 1, 4: 1, 5: 1}
    assert dataset.shard_ranges == [range(4), range(4, 6)]
    assert (dataset.notes, dataset.manifest.provenance.details) == (["21 nodes"], {"by": "me"})


def test_a_graph_that_keeps_failing_is_reported_and_the_rest_are_kept():
    Path("raise-1").touch()
    with pytest.raises(GnnkitError, match=r"(?s)graph 1 failed 3 times.*the solver broke"):
        generate("fragile", n=4, workers=1)
    assert list_versions() == []
    Path("raise-1").unlink()
    assert generate("fragile", n=4, workers=1).read().graph["y"].tolist() == TARGETS
    assert attempts() == {0: 1, 1: 4, 2: 1, 3: 1, 4: 1, 5: 1}


def test_bad_input_in_a_worker_is_final():
    Path("refuse-0").touch()
    with pytest.raises(InputError, match=r"cities\.tsp, line 4: too many cities"):
        generate("fragile", n=4, workers=1)
    assert attempts() == {0: 1}


def test_no_worker_runs_the_users_script_again_or_imports_from_the_working_folder():
    Path("random.py").write_text("print('the working folder')")
    Path("log/script.py").write_text(
        "from gnnkit.executors.workers import run_in_workers\n"
        "print('the script', *run_in_workers(print, ['a task'], 1))"
    )
    done = subprocess.run([sys.executable, "log/script.py"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("the script ('a task', None)\n", "a task\n")


@pytest.mark.skipif(sys.platform != "linux", reason="it looks for the workers in /proc")
@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143)])
def test_a_stopped_command_takes_its_workers_along_and_loses_only_the_graph_in_hand(stop, status):
    Path("hang-3").touch()
    command = [sys.executable, "-m", "gnnkit", "generate", "fragile", "--n", "4", "--workers", "1"]
    with subprocess.Popen(command) as parent:
        try:
            wait_until(lambda: 3 in attempts() or parent.poll() is not None)
            with pytest.raises(InputError, match="another process"):
                generate("fragile", n=4)
        finally:
            parent.send_signal(stop)
    assert parent.returncode == status
    [worker] = {path.suffix[1:] for path in Path("log").iterdir()}
    wait_until(lambda: not is_running(worker))
    Path("hang-3").unlink()
    assert generate("fragile", n=4, workers=1).read().graph["y"].tolist() == TARGETS
    assert attempts() == {0: 1, 1: 1, 2: 1, 3: 2, 4: 1, 5: 1}


@pytest.mark.parametrize("ending", [SystemExit(0), Stopped(signal.SIGTERM)], ids=["exit", "signal"])
def test_work_that_ends_its_process_fails_its_own_task_and_not_the_parent(ending, monkeypatch):
    def work(task):
        if task == "bad":
            raise ending

    monkeypatch.setattr(workers, "ATTEMPTS", 1)
    failures = dict(workers.run_in_workers(work, ["bad", "good"], 1))
    assert type(ending).__name__ in failures["bad"]
    assert failures["good"] is None

"""What can be tested of the executors without a cluster. The rest is in tests/cluster."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gnnkit
from gnnkit.executors import Resources, local
from gnnkit.executors.slurm import checked_option
from tests.cluster.commands import eventually
from tests.experiment.sweep.small import halted_process, scores, small_dataset, write_study


def test_seeds_side_by_side_score_as_alone_though_a_worker_is_killed():
    small, model = small_dataset(), "halting.py:Halting"
    write_study("")
    settings = {"train.epochs": 3, "train.batch_size": 4, "model.layers": 1, "model.width": 8}
    alone = gnnkit.train(model, small, seeds=[1, 2], settings=settings, threads=1, runs_dir="alone")
    Path("halt").touch()
    with ThreadPoolExecutor() as pool:
        killed = pool.submit(lambda: os.kill(eventually(halted_process, 300), signal.SIGKILL))
        runs = gnnkit.train(model, small, seeds=[1, 2], settings=settings, threads=1, jobs=2)
        killed.result()
    assert scores(run.path for run in runs) == scores(run.path for run in alone)


def test_each_worker_keeps_a_gpu_of_its_own(monkeypatch, tmp_path):
    Path("gpu_work.py").write_text(
        "import os, pathlib\n"
        "def note(task):\n"
        "    pathlib.Path(f\"used-{os.environ['CUDA_VISIBLE_DEVICES']}-{os.getpid()}\").touch()\n"
        "    while len(list(pathlib.Path().glob('used-*'))) < 2: os.sched_yield()\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(local, "visible_gpus", lambda: ["3", "5"])
    endings = dict(local.Local(Resources()).map(__import__("gpu_work").note, range(5)))
    assert endings == dict.fromkeys(range(5))
    assert sorted(path.name.split("-")[1] for path in Path().glob("used-*")) == ["3", "5"]


@pytest.mark.parametrize(("time", "minutes"), [(90, 90), ("90", 90), ("1:30:00", 90), ("2-00:00:01", 2881)])
def test_time_limits(time, minutes):
    assert checked_option("time", time) == {"time": minutes}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--on=slrum"], "Did you mean 'slurm'?"),
        (["--jobs=0"], "--jobs must be at least 1"),
        (["--slurm=mem=1G"], "no effect without --on slurm"),
        (["--on=slurm", "--slurm=mem=1G\nrm -r ~"], "one line of text"),
        (["--on=slurm", "--slurm=a b=1"], "no option of sbatch"),
        (["--on=slurm", "--slurm=cpus-per-task=4"], "--threads"),
        (["--on=slurm", "--runs-dir=100%j"], "cannot write logs"),
        (["--on=slurm"], "--on slurm needs"),
    ],
)
def test_wrong_usage(cli, monkeypatch, flags, message):
    monkeypatch.setenv("PATH", "")
    small_dataset()
    result = cli("sweep", write_study('models = ["gcn"]'), *flags)
    assert result.exit_code == 2
    assert message in result.stderr

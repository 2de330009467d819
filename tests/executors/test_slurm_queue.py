"""The Slurm executor against a stand-in for the queue, for what a one-node cluster cannot show."""

import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

import gnnkit
from gnnkit.core.errors import InputError
from gnnkit.core.runs import RunFolder
from gnnkit.executors import Resources, base, slurm
from gnnkit.experiment.plan import plan_runs
from gnnkit.experiment.runner import Placement, RunTask
from gnnkit.experiment.scheduler import carry_out
from tests.molecules import molecules


class Queue:
    """Jobs go to the cluster `far`, where one of each array ends whenever squeue looks."""

    def __init__(self):
        self.running, self.ended, self.submitted, self.cancelled = {}, {}, [], []
        self.dies, self.lateness, self.most_arrays = set(), 0, 0

    def update_parameters(self, **options):
        pass

    def map_array(self, work, tasks):
        array, jobs = str(len(self.submitted) + 1), []
        for number, task in enumerate(tasks):
            name = f"{array}_{number}"
            paths = SimpleNamespace(result_pickle=Path(name), submitted_pickle=Path("none"), stdout="log")
            jobs.append(type("Job", (), {"job_id": name, "paths": paths, "result": lambda self: None})())
            self.running.setdefault(array, []).append((name, task))
        self.submitted += tasks
        self.most_arrays = max(self.most_arrays, sum(map(bool, self.running.values())))
        return jobs

    def run(self, command, **options):
        if "--clusters=far" not in command:
            return SimpleNamespace(returncode=0, stdout="")
        if command[0] == "scancel":
            return self.cancelled.extend(word for word in command if word.isdigit())
        for name, task in [jobs.pop(0) for jobs in self.running.values() if jobs]:
            self.ended[name] = "NODE_FAIL" if task in self.dies else "COMPLETED"
            if task not in self.dies:
                threading.Timer(self.lateness, Path(name).absolute().touch).start()
            self.dies.discard(task)
        states = self.ended | {name: "RUNNING" for jobs in self.running.values() for name, _ in jobs}
        return SimpleNamespace(
            returncode=0, stdout="\n".join(["CLUSTER: far", *map(" ".join, states.items())])
        )


@pytest.fixture
def queue(monkeypatch):
    queue = Queue()
    submitit = SimpleNamespace(SlurmExecutor=lambda *arguments, **options: queue)
    monkeypatch.setattr(slurm, "import_extra", lambda *names: submitit)
    monkeypatch.setattr(slurm, "shutil", SimpleNamespace(which=str))
    monkeypatch.setattr(slurm, "subprocess", queue)
    monkeypatch.setattr(slurm, "_LONGEST_PAUSE", 0)
    monkeypatch.setattr(base, "LATEST_FILE_SECONDS", 5)
    return queue


def endings(tasks, jobs=None):
    return slurm.Slurm(Resources(jobs), Path("logs"), {"clusters": "far"}).map(print, tasks)


def test_jobs_on_another_cluster_are_watched_and_cancelled_there(queue):
    coming = endings("abc")
    assert next(coming) == ("a", None)
    coming.close()
    assert (queue.submitted, queue.cancelled) == (list("abc"), ["1"])


@pytest.mark.parametrize("several", ["all", "near,far"])
def test_several_clusters_are_refused(several):
    with pytest.raises(InputError, match="one cluster"):
        slurm.checked_option("clusters", several)


def test_a_result_that_shows_late_is_no_dead_job(queue):
    queue.lateness = 0.2
    assert list(endings("a")) == [("a", None)]
    assert queue.submitted == ["a"]


@pytest.mark.parametrize(("jobs", "arrays"), [(2, 1), (None, 3)])
def test_jobs_limits_the_study_across_arrays_and_second_attempts(queue, monkeypatch, jobs, arrays):
    monkeypatch.setattr(slurm, "_LARGEST_ARRAY", 3)
    queue.dies = {"a"}
    assert dict(endings("abcdefg", jobs)) == dict.fromkeys("abcdefg")
    assert (queue.most_arrays, sorted(queue.submitted)) == (arrays, list("aabcdefg"))


def test_a_run_whose_result_shows_late_has_not_failed(queue):
    data, options = molecules(), {"epochs": 1, "settings": {"model.width": 8}}
    (spec,), (run,) = plan_runs("mlp", data, **options), gnnkit.train("mlp", data, **options)
    result = RunFolder(run.path).result_file
    hidden = result.rename("hidden").absolute()

    def finishing_elsewhere(work, tasks):
        threading.Timer(0.2, hidden.rename, [result]).start()
        yield tasks[0], None

    executor = SimpleNamespace(map=finishing_elsewhere)
    (outcome,) = carry_out([RunTask(spec, data, ())], Path("runs").absolute(), executor, Placement())
    assert (outcome.state, RunFolder(run.path).failure()) == ("trained", None)

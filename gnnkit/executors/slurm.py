"""Job arrays on Slurm, through submitit."""

import getpass
import re
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic

from gnnkit.core.errors import InputError, Stopped
from gnnkit.core.progress import log
from gnnkit.executors.base import Endings, Resources, Task, as_worker, eventually, import_extra
from gnnkit.executors.workers import ATTEMPTS

_DEFAULT_MINUTES = 240
_LARGEST_ARRAY = 1000  # Slurm's default limit
_REQUEUES = 50  # at the time limit, for one task
_LONGEST_PAUSE = 30.0
_ENDED = {"COMPLETED", "CANCELLED", "PREEMPTED", "TIMEOUT", "DEADLINE"}
_ENDED |= {"FAILED", "NODE_FAIL", "BOOT_FAIL", "OUT_OF_MEMORY"}
_OURS = {
    **dict.fromkeys(["array", "nodes", "ntasks", "ntasks_per_node"], "gnnkit makes one job of each task"),
    **dict.fromkeys(["output", "error", "signal"], "submitit needs it"),
    "cpus_per_task": "it follows from --threads, or from --workers",
}
_GONE = "GONE"
_INTERRUPTED = "was interrupted"


def checked_option(key: str, value: object) -> dict[str, Any]:
    """An option of sbatch as submitit takes it. It goes into a script, so it must stay on its line."""
    name = key.removeprefix("--").replace("-", "_")
    if not re.fullmatch(r"[a-z][a-z_]*", name):
        raise InputError(f"{key!r} is no option of sbatch; give its long name, such as partition or mem")
    if name in _OURS:
        raise InputError(f"Slurm's {key} cannot be set: {_OURS[name]}")
    if not isinstance(value, (str, int)) or not str(value).isprintable():
        raise InputError(f"Slurm's {key} must be a whole number or one line of text, not {value!r}")
    if name in ("cluster", "clusters"):
        if value == "all" or "," in str(value):  # two clusters may give their jobs the same number
            raise InputError(f"Slurm's {key} must name one cluster, not {value!r}")
        name = "clusters"
    return {} if value is False else {name: _minutes(value) if name == "time" else value}


def _minutes(value: str | int) -> int:
    match = re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)|(\d+)", str(value))
    days, hours, minutes, seconds, plain = (int(each or 0) for each in (match.groups() if match else [0] * 5))
    total = plain + (days * 24 + hours) * 60 + minutes + bool(seconds)
    if total < 1:
        raise InputError(f"Slurm's time takes minutes, HH:MM:SS or D-HH:MM:SS, not {value!r}")
    return total


@dataclass(frozen=True)
class _Job(Generic[Task]):
    work: Callable[[Task], None]

    def __call__(self, task: Task) -> str | None:
        try:
            return as_worker(self.work, task)
        except Stopped:  # Slurm sent SIGTERM, and the work is saved
            return _INTERRUPTED

    def checkpoint(self, task: Task) -> Any:
        """Submitit requeues what this returns, on pre-emption and near the time limit."""
        return import_extra("submitit", "slurm").helpers.DelayedSubmission(self, task)


class Slurm:
    def __init__(self, resources: Resources, folder: Path, options: Mapping[str, Any]) -> None:
        if re.search(r"[%\\]", str(folder)) or not str(folder).isprintable():
            raise InputError("Slurm cannot write logs under a path with %, \\ or a line break", path=folder)
        self.resources, self._folder = resources, folder
        self._options: dict[str, Any] = {"time": _DEFAULT_MINUTES}
        for key, value in options.items():
            self._options |= checked_option(key, value)

    def map(self, work: Callable[[Task], None], tasks: Sequence[Task]) -> Endings[Task]:
        waiting, queued = list(tasks), dict[Any, Task]()
        deaths, started = Counter[Task](), time.monotonic()
        cluster = [f"--clusters={self._options['clusters']}"] if "clusters" in self._options else []
        try:
            while waiting or queued:
                # Slurm limits each array by itself, so under --jobs only one is there at a time.
                while waiting and not (self.resources.jobs and queued):
                    self._submit(work, waiting[:_LARGEST_ARRAY], queued)
                    del waiting[:_LARGEST_ARRAY]
                time.sleep(min(1 + (time.monotonic() - started) / 20, _LONGEST_PAUSE))
                ended = _ended(queued, cluster)
                _await_results([job for job, state in ended if state in ("COMPLETED", _GONE)])
                for job, state in ended:
                    task, (reported, failure) = queued.pop(job), _report(job)
                    if reported and failure != _INTERRUPTED:
                        yield task, failure
                        continue
                    deaths[task] += not reported and state != "PREEMPTED"
                    ending = (
                        f"Slurm job {job.job_id} {failure or f'ended as {state}'}; see {job.paths.stdout}"
                    )
                    if state == "CANCELLED":
                        yield task, f"Slurm job {job.job_id} was cancelled"
                    elif deaths[task] >= ATTEMPTS:
                        yield task, ending
                    else:
                        log.warning("%s. It is submitted again.", ending)
                        waiting.append(task)
        finally:
            if arrays := {job.job_id.partition("_")[0] for job in queued}:
                subprocess.run(["scancel", "--quiet", *cluster, *arrays])

    def _submit(self, work: Callable[[Task], None], tasks: Sequence[Task], queued: dict[Any, Task]) -> None:
        submitit = import_extra("submitit", "slurm")
        if missing := [name for name in ("sbatch", "srun", "squeue", "scancel") if not shutil.which(name)]:
            raise InputError(f"--on slurm needs {missing[0]}, which is not on PATH; run this on a login node")
        executor = submitit.SlurmExecutor(self._folder, max_num_timeout=_REQUEUES)
        executor.update_parameters(
            job_name="gnnkit",
            time=self._options["time"],
            ntasks_per_node=1,
            cpus_per_task=self.resources.threads,
            srun_args=[f"--cpus-per-task={self.resources.threads}"],  # some versions do not inherit it
            array_parallelism=self.resources.jobs or _LARGEST_ARRAY,
            stderr_to_stdout=True,
            wckey=None,
            additional_parameters={"requeue": True, **self._options},
        )
        try:
            jobs = executor.map_array(_Job(work), tasks)
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused the jobs: {str(error).strip()}") from error
        queued.update(zip(jobs, tasks, strict=True))
        log.info("Submitted %d to Slurm as job %s.", len(jobs), jobs[0].job_id.partition("_")[0])
        log.info("Their logs are in %s. Ctrl-C cancels them, and the same command resumes.", self._folder)


def _await_results(jobs: Sequence[Any]) -> None:
    eventually(lambda: all(job.paths.result_pickle.exists() for job in jobs))


def _ended(jobs: Iterable[Any], cluster: Sequence[str]) -> list[tuple[Any, str]]:
    """From squeue, since submitit's own watch needs Slurm's accounting, which not every cluster keeps."""
    command = ["squeue", *cluster, "--noheader", "--all", "--array", "--states=all", "--format=%i %T"]
    listing = subprocess.run([*command, "--user", getpass.getuser()], capture_output=True, text=True)
    if listing.returncode:
        log.warning("squeue failed, and will be asked again: %s", listing.stderr.strip())
        return []
    states = dict(line.split()[:2] for line in listing.stdout.splitlines() if line.strip())
    found = [(job, states.get(job.job_id)) for job in jobs]
    return [(job, state or _GONE) for job, state in found if state is None or state in _ENDED]


def _report(job: Any) -> tuple[bool, str | None]:
    """Whether the job left word of how its task ended, and the failure that it reported."""
    job.paths.submitted_pickle.unlink(missing_ok=True)
    if not job.paths.result_pickle.exists():
        return False, None
    try:
        return True, job.result()
    except import_extra("submitit", "slurm").core.utils.UncompletedJobError:
        return True, f"Slurm job {job.job_id} raised an error; see {job.paths.stdout}"
    finally:
        job.paths.result_pickle.unlink()

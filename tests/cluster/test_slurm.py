import signal
import subprocess
from pathlib import Path

from tests.cluster import scenarios
from tests.cluster.commands import eventually, output_of
from tests.experiment.sweep.small import finish, small_dataset, start, write_study


def queue(field):
    return output_of("squeue", "--noheader", "--name=gnnkit", f"--format={field}").split()


def start_again_at_once(job):
    """Slurm holds a requeued job for two minutes."""
    eventually(lambda: queue("%T") == ["PENDING"])
    subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now"], check=True)


def test_a_killed_worker_loses_nothing(slurm):
    scenarios.killed_worker_loses_nothing(slurm)
    assert "Submitted 2 to Slurm" in scenarios.logs()


def test_a_failed_run_stops_no_other(slurm):
    scenarios.failed_run_stops_no_other(slurm)


def test_a_search_equals_the_local_one(slurm):
    scenarios.search_equals_the_local_one(slurm)


def test_generation_equals_the_local_one(slurm):
    scenarios.generation_equals_the_local_one(slurm)
    assert "Submitted 2 to Slurm" in Path("log").read_text()


def test_a_job_is_requeued_on_preemption_and_at_its_time_limit(slurm):
    sweep, worker, alone = scenarios.halted_sweep(slurm)
    (job,) = queue("%i")
    # This is the signal that Slurm sends shortly before the limit.
    Path("halt").touch()
    subprocess.run(["scancel", "--signal=USR2", job], check=True)
    start_again_at_once(job)
    Path(f"halted-{worker}").unlink()

    worker = eventually(scenarios.halted_process)
    subprocess.run(["sbatch", "--partition=urgent", "--cpus-per-task=2", "--wrap=true"], check=True)
    eventually(lambda: queue("%T") != ["RUNNING"])
    Path(f"halted-{worker}").unlink()
    start_again_at_once(job)

    scenarios.assert_same_runs(sweep, alone)
    assert "Restarts=2" in output_of("scontrol", "show", "job", job)
    assert scenarios.logs().count("Resuming") == 2


def test_a_cancelled_job_is_not_submitted_again(slurm):
    sweep, worker, _ = scenarios.halted_sweep(slurm)
    subprocess.run(["scancel", "--name=gnnkit"], check=True)
    Path(f"halted-{worker}").unlink()
    (run,) = finish(sweep, status=1)["runs"]
    assert run["state"] == "failed"
    assert "was cancelled" in run["detail"]


def test_stopping_the_sweep_cancels_its_jobs(slurm):
    small_dataset()
    sweep = start("sweep", write_study('models = ["gcn"]\nseeds = [1, 2]'), "--on=slurm", "--slurm=hold")
    eventually(lambda: "Ctrl-C cancels" in Path("log").read_text())
    assert queue("%T") == ["PENDING"]
    sweep.send_signal(signal.SIGTERM)
    finish(sweep, status=128 + signal.SIGTERM)
    assert queue("%T") == []


def test_what_slurm_refuses_is_bad_usage(slurm):
    small_dataset()
    study = write_study('models = ["gcn"]\nslurm.partition = "a b; $(touch hit)"')
    finish(start("sweep", study, "--on", slurm), status=2)
    assert "invalid partition specified: a b; $(touch hit)" in Path("log").read_text()
    assert not Path("hit").exists()

"""A real Ray and a real one-node Slurm. `make test-cluster` gives them a network of only loopback."""

import getpass
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.cluster.commands import eventually, output_of

SLURM_CONF = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser={user}
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
MessageTimeout=60
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=1000
PartitionName=usual Nodes=localhost Default=YES PriorityTier=1
PartitionName=urgent Nodes=localhost PriorityTier=2
"""


@pytest.fixture(scope="session", autouse=True)
def only_loopback():
    if not os.environ.get("GNNKIT_TEST_CLUSTER"):
        pytest.skip("these start Ray and Slurm; run them with `make test-cluster`")
    interfaces = [name for _, name in socket.if_nameindex()]
    if interfaces != ["lo"]:
        pytest.fail(f"Ray and Slurm may start only where loopback is the one interface, not {interfaces}")


@contextmanager
def daemon(log, *command):
    with log.open("w") as file:
        process = subprocess.Popen([str(each) for each in command], stdout=file, stderr=file)
    try:
        yield process
    finally:
        process.terminate()
        process.wait(120)
        print(log.read_text()[-2000:])


@contextmanager
def cluster_home():
    """A short path, since those of sockets are limited in length."""
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home,
        pytest.MonkeyPatch.context() as patch,
        ExitStack() as daemons,
    ):
        yield Path(home), patch, daemons


@pytest.fixture(scope="module")
def slurm(only_loopback):
    with cluster_home() as (home, patch, daemons):
        (home / "slurm.conf").write_text(SLURM_CONF.format(home=home, user=getpass.getuser()))
        (home / "munge.key").write_bytes(os.urandom(64))
        patch.setenv("SLURM_CONF", str(home / "slurm.conf"))
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        flags = [f"--{flag}={home}/munge.{suffix}" for flag, suffix in files.items()]
        daemons.enter_context(daemon(home / "munged.log", "munged", "--foreground", "--force", *flags))
        eventually((home / "munge.socket").exists)
        daemons.enter_context(daemon(home / "slurmctld.log", "slurmctld", "-D"))
        daemons.enter_context(daemon(home / "slurmd.log", "slurmd", "-D", "-N", "localhost"))
        eventually(lambda: output_of("sinfo", "--noheader", "--format=%T").split()[:1] == ["idle"], 60)
        yield "slurm"
        subprocess.run(["scancel", "--user", getpass.getuser()], check=True)
        eventually(lambda: not output_of("squeue", "--noheader"))


@pytest.fixture(scope="module")
def ray(only_loopback):
    with cluster_home() as (home, patch, daemons):
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        patch.setenv("RAY_ADDRESS", "127.0.0.1:6379")
        start = [Path(sys.executable).with_name("ray"), "start", "--head", "--block", "--port=6379"]
        start += ["--disable-usage-stats", "--include-dashboard=false", "--node-ip-address=127.0.0.1"]
        start += ["--num-cpus=2", "--object-store-memory=100000000", f"--temp-dir={home}"]
        patch.setenv("PYTHONUNBUFFERED", "1")
        head = daemons.enter_context(daemon(home / "ray.log", *start))
        eventually(lambda: "Ray runtime started" in (home / "ray.log").read_text() or head.poll() is not None)
        assert head.poll() is None
        yield "ray"

import psutil
import pytest

from gnnkit.batching import memory
from tests.plugins.writing import write

MB = 1 << 20


@pytest.fixture(autouse=True)
def own_cgroups(monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path / "groups")
    for name in ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/job/task", {"job/task/memory.max": "max", "job/memory.max": 200 * MB}),
        ("0::/", {"memory.max": 200 * MB}),
        (
            "5:cpu:/other\n4:memory:/job",
            {"memory/job/memory.limit_in_bytes": 200 * MB, "other/memory.max": 1},
        ),
        ("4:memory:/the/hosts/path", {"memory/memory.limit_in_bytes": 200 * MB}),
    ],
)
def test_the_threshold_is_half_of_a_cgroups_limit(own, files):
    write("own", own)
    for name, limit in files.items():
        write(f"groups/{name}", f"{limit}\n")
    assert memory.memory_limit(None) == 100 * MB
    assert memory.memory_limit("1GiB") == 1024 * MB


@pytest.mark.parametrize(
    "variables", [{"SLURM_MEM_PER_NODE": "200"}, {"SLURM_MEM_PER_CPU": "50", "SLURM_CPUS_ON_NODE": "4"}]
)
def test_the_threshold_is_half_of_what_slurm_gave(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert memory.memory_limit(None) == 100 * MB


def test_without_a_limit_it_is_half_of_the_machine(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")
    write("own", "4:memory:/")
    write("groups/memory/memory.limit_in_bytes", "9223372036854771712")
    assert memory.memory_limit(None) == psutil.virtual_memory().total / 2

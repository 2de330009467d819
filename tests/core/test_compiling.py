import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

from gnnkit.core import compiling
from tests.plugins.writing import write

KERNEL = "from gnnkit.core.compiling import compiled\n@compiled()\ndef double(x):\n    return 2 * x\n"


def fresh_kernel(monkeypatch):
    spec = importlib.util.spec_from_file_location("kernels", Path("kernels.py").absolute())
    monkeypatch.setitem(sys.modules, "kernels", module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    return module.double


@pytest.mark.parametrize(("files", "kept"), [("*.nbi", 0), ("*.nbc", 0), ("*.nbc", 200)])
def test_a_damaged_cache_is_compiled_again_and_mended(monkeypatch, files, kept):
    Path("kernels.py").write_text(KERNEL)
    assert fresh_kernel(monkeypatch)(2) == 4
    (damaged,) = Path().rglob(files)
    damaged.write_bytes(damaged.read_bytes()[:kept])
    for hits in (0, 1):
        double = fresh_kernel(monkeypatch)
        assert (double(2), sum(double.stats.cache_hits.values())) == (4, hits)


SCOUTED = """
import os
import numpy as np
from numba import prange
from gnnkit.ops import scout
from gnnkit.ops.cpu.launch import Kernel

@Kernel
def add_one(bounds, x):
    for part in prange(len(bounds) - 1):
        x[part] += 1

@Kernel
def triple(bounds, x):
    for part in prange(len(bounds) - 1):
        x[part] *= 3

scout.available_cores = lambda: 2
bounds, x = np.array([0, 1]), np.ones(1)
with scout.compiling_ahead():
    add_one(bounds, x)
    add_one(bounds, x)
    if scout._scout.process:
        os.waitid(os.P_PID, scout._scout.process, os.WEXITED | os.WNOWAIT)
    triple(bounds, x)
    print("stepped", flush=True)
print(x[0], sum(triple._serial.stats.cache_hits.values()))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_a_copy_of_the_process_compiles_later_kernels_and_leaves_no_other_trace():
    Path("step.py").write_text(SCOUTED)
    done = subprocess.run([sys.executable, "step.py"], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["stepped", "9.0", "1"]


def test_a_kernel_is_compiled_again_after_an_edit_in_a_folder_below_or_above_it():
    package = Path(compiling.__file__).parents[1]
    for first, second in [("ops/cpu/sums.py", "ops/cpu/simd/lanes.py"), ("tsp/kernels.py", "tsp/a/b.py")]:
        assert compiling._family(package / first) == compiling._family(package / second)
    digests = set()
    for text in ("a", "b"):
        write("family/below/helper.py", text)
        digests.add(compiling._digest.__wrapped__(Path("family")))
    assert len(digests) == 2

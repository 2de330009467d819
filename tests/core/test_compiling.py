import importlib.util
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


def test_a_kernel_is_compiled_again_after_an_edit_in_a_folder_below_or_above_it():
    package = Path(compiling.__file__).parents[1]
    for first, second in [("ops/cpu/sums.py", "ops/cpu/simd/lanes.py"), ("tsp/kernels.py", "tsp/a/b.py")]:
        assert compiling._family(package / first) == compiling._family(package / second)
    digests = set()
    for text in ("a", "b"):
        write("family/below/helper.py", text)
        digests.add(compiling._digest.__wrapped__(Path("family")))
    assert len(digests) == 2

"""Which calls reach Triton."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from gnnkit.ops import cpu, dispatch, reference


@pytest.fixture(autouse=True)
def forget_probes():
    probe = dispatch.why_no_triton
    yield
    probe.cache_clear()


def on_gpu(dtype=torch.float32):
    return SimpleNamespace(dtype=dtype, is_cpu=False, device=torch.device("cuda", 0))


def test_only_float32_on_the_automatic_backend_takes_the_kernels(monkeypatch):
    kernels = pytest.importorskip("gnnkit.ops.triton", exc_type=ModuleNotFoundError)
    monkeypatch.setattr(dispatch, "why_no_triton", lambda device: None)
    for name in kernels.__all__:
        assert dispatch.implementation(name, "auto", on_gpu()) is getattr(kernels, name)
        for backend, like in (("torch", on_gpu()), ("auto", on_gpu(torch.bfloat16))):
            assert dispatch.fused_implementation(name, backend, like) is None
    assert dispatch.implementation("linear", "auto", on_gpu()) is reference.linear


def test_which_of_the_cpus_kernels_the_gpu_leaves_to_other_operations():
    kernels = pytest.importorskip("gnnkit.ops.triton", exc_type=ModuleNotFoundError)
    fused_by_torch = {"linear", "dropout", "self_attention"}
    in_steps = {"rectified_sum", "max_of_rectified", "best_edges"}
    assert set(cpu.__all__) - set(kernels.__all__) == fused_by_torch | in_steps


def test_without_triton_a_gpu_takes_the_reference_and_says_so_once(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "gnnkit.ops.triton.segments", None)
    monkeypatch.setattr(dispatch.log, "handlers", [caplog.handler])
    monkeypatch.setattr(dispatch.log, "propagate", False)
    for name in ("propagate", "pool"):
        assert dispatch.implementation(name, "auto", on_gpu()) is getattr(reference, name)
    (message,) = caplog.messages
    assert "Triton does not work on cuda:0 (ModuleNotFoundError" in message


def test_operations_on_the_cpu_leave_triton_unimported():
    code = (
        "import sys, torch; from gnnkit import ops; from gnnkit.graph import Graph; "
        "ops.gather_src(Graph.from_edges([0], [0], 1), torch.ones(1, 1)); sys.exit('triton' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)

"""These tests run on the first GPU if there is one, and else on the CPU with a stand-in for capture."""

import os

import pytest
import torch

from gnnkit.training.engines import selection
from gnnkit.training.runtime import choose_device, repeatable
from tests.gpu.stand_in import StandIn
from tests.training.conftest import command, data, train  # noqa: F401


@pytest.fixture
def device(monkeypatch):
    chosen = choose_device()
    if chosen.type == "cpu":
        if os.environ.get("GNNKIT_TEST_GPU"):
            pytest.fail("GNNKIT_TEST_GPU is set, and torch finds no GPU")
        monkeypatch.setattr(selection, "capturer_for", lambda device: StandIn())
        # The CPU's kernels work behind aten's back, where the stand-in cannot capture them.
        monkeypatch.setattr("gnnkit.ops.dispatch._lookup", lambda module, operation: None)
        # Only on the CPU does this read its input, to check the range.
        monkeypatch.setattr(
            "torch.nn.functional.one_hot", lambda x, count: x[..., None] == torch.arange(count)
        )
    with repeatable(chosen, torch.get_num_threads()):
        yield chosen


@pytest.fixture
def gpu(device):
    if device.type != "cuda":
        pytest.skip("needs a GPU; `make gpu-check` runs it")
    return device

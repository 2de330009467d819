import pytest
import torch

from gnnkit.ops import dispatch
from gnnkit.ops.triton.launch import Kernel
from tests.ops.triton.compared.agreement import INTERPRETED


@pytest.fixture(autouse=True)
def launches(monkeypatch):
    """The kernels that a test launches. A test that launches none has compared the reference with itself."""
    if INTERPRETED:
        from tests.ops.triton.compared.interpreter import skip_repeated_setup, watch_memory

        watch_memory(monkeypatch)
        skip_repeated_setup(monkeypatch)
        look_up = dispatch._lookup
        monkeypatch.setattr(dispatch, "_lookup", lambda module, operation: look_up("triton", operation))
    else:
        assert dispatch.why_no_triton(torch.device("cuda", torch.cuda.current_device())) is None
    launch, seen = Kernel.__call__, []
    monkeypatch.setattr(Kernel, "__call__", lambda self, *rest: (seen.append(self), launch(self, *rest)))
    yield seen
    assert seen


@pytest.fixture(autouse=True)
def unwritten_memory_shows(monkeypatch):
    new_empty = torch.Tensor.new_empty

    def poisoned(self, *shape, **options):
        fresh = new_empty(self, *shape, **options)
        return fresh.fill_(torch.nan) if fresh.is_floating_point() else fresh

    monkeypatch.setattr(torch.Tensor, "new_empty", poisoned)

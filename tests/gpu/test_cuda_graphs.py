"""The capturer's care of its stream, with CUDA's own calls left out."""

import gc
import weakref
from collections import defaultdict
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

from gnnkit.training.engines import cuda_graphs
from gnnkit.training.engines.cuda_graphs import CudaGraphs

DEVICE = torch.device("cuda", 0)


@pytest.fixture
def streams(monkeypatch):
    """The stream of each capture so far."""
    captured_on = []
    stand_ins = {
        "graph_pool_handle": object,
        "Stream": lambda device: object(),
        "CUDAGraph": lambda: SimpleNamespace(replay=lambda: None),
        "synchronize": lambda device: None,
        "stream": nullcontext,
        "graph": lambda graph, pool, stream, **options: nullcontext(captured_on.append(stream)),
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(cuda_graphs, "refusing_to_wait", nullcontext)
    monkeypatch.setattr(cuda_graphs, "_idle_streams", defaultdict(list))
    return captured_on


def test_a_stream_goes_to_another_run_only_once_its_graphs_are_gone(streams):
    capturer = CudaGraphs(DEVICE)
    first = [capturer.capture(int), capturer.capture(int)]
    del capturer
    second = CudaGraphs(DEVICE).capture(int)
    del first
    third = CudaGraphs(DEVICE).capture(int)
    assert streams[0] is streams[1] is streams[3] is not streams[2]
    assert second() == third() == 0


def test_the_garbage_of_an_eager_step_is_gone_before_the_warm_up(streams):
    capturer, alive = CudaGraphs(DEVICE), []
    gc.disable()
    try:
        cycle = [2 * torch.ones(1, requires_grad=True)]
        cycle.append(cycle)
        loss = weakref.ref(cycle[0])
        del cycle
        capturer.capture(lambda: alive.append(loss() is not None))
    finally:
        gc.enable()
    assert alive == [False] * 3

"""Captures work as CUDA graphs. This is the only part of the captured engine that needs a GPU."""

import functools
import gc
import warnings
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol, TypeVar

import torch

T = TypeVar("T")

# Streams are used again, since cuBLAS keeps a workspace for every one that it meets.
_idle_streams: defaultdict[torch.device, list[torch.cuda.Stream]] = defaultdict(list)


class Capturer(Protocol):
    def capture(self, work: Callable[[], T]) -> Callable[[], T]:
        """A function that repeats the device's share of `work`, on the same memory, without its Python.

        Capturing may run `work` a few times. A replay's result lasts only until the next replay of
        anything from this capturer.
        """


def capturer_for(device: torch.device) -> Capturer | None:
    return CudaGraphs(device) if device.type == "cuda" else None


class CudaGraphs:
    """All its graphs share their memory, so several sizes take about as much as the largest."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._pool = device, torch.cuda.graph_pool_handle()

    @functools.cached_property
    def _side(self) -> torch.cuda.Stream:
        """Its own while its graphs live: freeing any graph frees the cuBLAS workspace of its stream."""
        # Garbage can spoil a capture. An earlier run's graph may be freed in the middle of it, and an
        # eager step's autograd nodes would send the gradients to the default stream.
        gc.collect()
        idle = _idle_streams[self._device]
        stream = idle.pop() if idle else torch.cuda.Stream(self._device)
        weakref.finalize(self, idle.append, stream)
        return stream

    def capture(self, work: Callable[[], T]) -> Callable[[], T]:
        side, graph = self._side, torch.cuda.CUDAGraph()
        torch.cuda.synchronize(self._device)
        try:
            # `torch.cuda.graph` would stay on the side stream after a capture that fails.
            with torch.cuda.stream(side):
                work()  # compiles kernels, and makes workspaces and the optimiser's state
                with refusing_to_wait():  # a wait is a plain error here, and a broken stream below
                    work()
                with torch.cuda.graph(graph, self._pool, side, capture_error_mode="thread_local"):
                    result = work()
        except Exception:
            # A capture that breaks can leave the generator's state marked as capturing.
            generator = torch.cuda.default_generators[self._device.index]
            generator.graphsafe_set_state(generator.clone_state())
            raise
        finally:
            torch.cuda.synchronize(self._device)
        return functools.partial(self._replay, graph, result)

    def _replay(self, graph: torch.cuda.CUDAGraph, result: T) -> T:
        """A method, so that a capture keeps its capturer, and with it the stream."""
        graph.replay()  # it first takes the generator's present seed and offset
        return result


@contextmanager
def refusing_to_wait() -> Iterator[None]:
    """Whatever would make the host wait for the GPU raises instead."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode")
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)

"""Turns running out of memory into a message that says what to try."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from gnnkit.core.errors import OutOfMemory
from gnnkit.core.spec import TrainSettings

# Only torch's own GPU allocator raises a class of its own.
_SIGNS = ("can't allocate memory", "CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED")


def is_out_of_memory(error: BaseException | None) -> bool:
    """A plug-in's failure has the true error as its cause."""
    if error is None:
        return False
    said = isinstance(error, RuntimeError) and any(sign in str(error) for sign in _SIGNS)
    return (
        said or isinstance(error, (torch.OutOfMemoryError, MemoryError)) or is_out_of_memory(error.__cause__)
    )


@contextmanager
def explaining_memory(device: torch.device, advice: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise OutOfMemory(f"out of memory on {device} {advice}") from error


def advice_for_loading() -> str:
    return "while loading the data and the model; try a lower data.max_memory, which streams the data"


def advice_for_steps(settings: TrainSettings, graphs: int) -> str:
    """`graphs` is how many there are to train on."""
    size = settings.batch_size if settings.sampler else min(settings.batch_size, graphs)
    if size > 1:
        return f"with train.batch_size = {settings.batch_size}; try --set train.batch_size={size // 2}"
    sampling = ", or train.sampler" if graphs == 1 and not settings.sampler else ""
    return f"with the smallest batch; try a lower model.width or model.layers{sampling}"

"""Steps that leave no trace, and how far two of them may differ."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from gnnkit import ops
from gnnkit.batching.batch import BatchSource
from gnnkit.batching.samplers.sampler import Sampler
from gnnkit.training.checkpoint import Tensors, snapshot
from gnnkit.training.engines.eager import EagerEngine
from gnnkit.training.memory import is_out_of_memory
from gnnkit.training.runtime import seed_torch

_GRADIENT = "the gradient of "
_TOLERANCE = 1e-3
# Rounding can put a value on the other side of a ReLU or a maximum, which moves a gradient far more.
_GRADIENT_TOLERANCE = 5e-2
_ZERO = 1e-6


class Unchecked(Exception):
    pass


@contextmanager
def sampler_untouched(train: BatchSource) -> Iterator[None]:
    state = snapshot(train.state()) if isinstance(train, Sampler) else {}
    try:
        yield
    finally:
        if isinstance(train, Sampler):
            train.restore(state)


@contextmanager
def untouched(engine: EagerEngine, device: torch.device) -> Iterator[None]:
    """Put back the weights, buffers, optimiser, mode and random state, each in the memory that it had.

    Optimiser state that is new is kept for a capture to use. It is zeroed, as Adam would start it.
    """
    network, was_training = engine.network, engine.network.training
    buffers = [
        (module, *each) for module in network.modules() for each in module.named_buffers(recurse=False)
    ]
    tensors = [*network.parameters(), *network.buffers(), *engine.optimiser_state().values()]
    saved = [each.detach().clone() for each in tensors]
    try:
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            yield
    finally:
        network.zero_grad()
        network.train(was_training)
        for module, name, buffer in buffers:
            setattr(module, name, buffer)
        with torch.no_grad():
            for state in engine.optimiser_state().values():
                state.zero_()
            for tensor, values in zip(tensors, saved, strict=True):
                tensor.copy_(values)


class WithoutDropout(TorchFunctionMode):
    """A mask depends on the shape that it is drawn for. Eval mode would turn off batch norm too."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is ops.dropout:
            return func(args[0], 0.0, args[2])
        return args[0] if func is functional.dropout else func(*args, **(kwargs or {}))


def rehearse(engine: EagerEngine, batch: Any, *, dropout: bool = False) -> dict[str, Tensor]:
    """What a new engine's first step would give: the loss, the gradients and the running statistics.

    Gradients are read from Adam's first moments, so they have passed the clipping and the optimiser.
    """
    with untouched(engine, batch.device):
        engine.start_epoch(engine.settings.lr)
        seed_torch(0, batch.device)
        with nullcontext() if dropout else WithoutDropout():
            found = {"the loss": engine.step(batch)}
        found |= {name: each for name, each in engine.network.named_buffers() if each.is_floating_point()}
        for label, moment in engine.optimiser_state().items():
            if label.endswith("/exp_avg"):
                found[_GRADIENT + label.removesuffix("/exp_avg")] = moment / (1 - engine.settings.betas[0])
        return {name: each.detach().to("cpu", torch.float64, copy=True) for name, each in found.items()}


def difference(found: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> str | None:
    """The first thing that differs by more than rounding explains. What is missing counts as 0."""
    sizes = {name: float(each.norm()) for name, each in expected.items()}
    # A bias before a batch norm has a gradient of nothing but rounding.
    all_gradients = sum(size**2 for name, size in sizes.items() if name.startswith(_GRADIENT)) ** 0.5
    for name in {**expected, **found}:
        ours, theirs = (each.get(name, torch.zeros(())) for each in (found, expected))
        if not theirs.isfinite().all():  # the settings' own fault, which the loop will report
            continue
        if not ours.isfinite().all():
            return f"{name} is not finite"
        error, size = float((ours - theirs).norm()), sizes.get(name, 0.0)
        allowed = _TOLERANCE * size + _ZERO * theirs.numel() ** 0.5
        if name.startswith(_GRADIENT):
            allowed += _GRADIENT_TOLERANCE * size + _TOLERANCE * all_gradients
        if error > allowed:
            return f"{name} is off by {error:.2g} in {size:.2g}"
    return None


def why_not(faster: str, step: Callable[[], Tensors], reference_step: Callable[[], Tensors]) -> str | None:
    try:
        expected = reference_step()
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise Unchecked("the reference step does not fit in memory, so nothing is checked") from error
    try:
        found = difference(step(), expected)
        return found and f"{faster} differ from the reference: {found}"
    except Exception as error:
        return f"{faster} cannot run: {summary(error)}"


def summary(error: BaseException) -> str:
    """A failure within a capture is followed by one at its end, which says less."""
    while "previous error during capture" in str(error) and error.__context__:
        error = error.__context__
    first_line = str(error).strip().partition("\n")[0]
    return "out of memory" if is_out_of_memory(error) else f"{type(error).__name__}: {first_line}"

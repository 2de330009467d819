"""Losses that a module adds to the task's own, from within its forward pass."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn

from gnnkit.core.errors import InputError

# Not kept on the modules, where a pass that nobody trains on would leave its autograd graph behind.
_collected: ContextVar[dict[str, Tensor] | None] = ContextVar("auxiliary_losses", default=None)


@contextmanager
def collecting_losses() -> Iterator[dict[str, Tensor]]:
    """The sum under each name of what is added meanwhile."""
    losses: dict[str, Tensor] = {}
    token = _collected.set(losses)
    try:
        yield losses
    finally:
        _collected.reset(token)


class AddsLosses(nn.Module):
    def add_loss(self, name: str, value: Tensor) -> None:
        """Add a scalar, already weighted, to this training step's loss. Scoring ignores it."""
        if not (isinstance(name, str) and name):
            raise InputError('add_loss takes a name first, as in add_loss("size", value)')
        if not isinstance(value, Tensor):
            raise InputError(f"the loss {name!r} must be a tensor: a {type(value).__name__} has no gradient")
        if value.numel() != 1:
            raise InputError(f"the loss {name!r} must be one number, not {list(value.shape)}; take its mean")
        if (losses := _collected.get()) is not None:
            value = value.reshape(())
            losses[name] = losses[name] + value if name in losses else value


def masked_mean(values: Tensor, mask: Tensor | None) -> Tensor:
    """The mean of all values in the rows inside `g.node_mask` or its like; 0 if there are none."""
    if mask is None:
        return values.mean() if values.numel() else values.sum()
    row_means = values.flatten(1).mean(1) if values.dim() > 1 else values
    return torch.where(mask, row_means, 0).sum() / mask.sum().clamp(min=1)

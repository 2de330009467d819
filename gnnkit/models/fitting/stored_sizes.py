"""For buffers whose size depends on the training graphs."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn


def take_stored_sizes(network: nn.Module, stored: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
    """A hook that runs before a state dict is loaded."""
    for name, buffer in list(network.named_buffers(recurse=False)):
        if prefix + name in stored:
            setattr(network, name, buffer.new_empty(stored[prefix + name].shape))

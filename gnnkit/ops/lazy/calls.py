"""From torch's functions to their lazy versions, which take the scope and then torch's arguments."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

Handler = TypeVar("Handler", bound=Callable[..., Any])

ON_LAZY: dict[Any, Callable[..., Any]] = {}
ON_ANY: dict[Any, Callable[..., Any]] = {}  # tried even where no argument is lazy


def spellings(*names: str) -> list[Any]:
    found = (getattr(home, name, None) for name in names for home in (torch, Tensor, functional))
    return [each for each in found if callable(each)]


def handles(*names: str, on_any: bool = False) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        for table in (ON_LAZY, ON_ANY) if on_any else (ON_LAZY,):
            table.update(dict.fromkeys(spellings(*names), handler))
        return handler

    return register

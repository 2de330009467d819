"""Finds the classes that a `ModelRef` names."""

import importlib.util
from typing import TypeVar

from gnnkit.core.errors import InputError
from gnnkit.core.spec import ModelRef
from gnnkit.models.network import Network
from gnnkit.nn import Layer

T = TypeVar("T")


def network_class(model: ModelRef) -> type[Network]:
    return _class_in("gnnkit.models", model.network, Network)


def layer_class(model: ModelRef, plugin: str | None = None) -> type[Layer] | None:
    """`plugin` is what the user named just now. A stored run alone never causes their code to be imported."""
    if plugin is not None:
        raise InputError(f"{model.name} is built in, so it takes no plug-in")
    return None if model.layer is None else _class_in("gnnkit.layers", model.layer, Layer)


def _class_in(package: str, name: str, base: type[T]) -> type[T]:
    """The last subclass of `base` that the module defines."""
    path = f"{package}.{name}"
    if name.isidentifier() and importlib.util.find_spec(path):
        classes = [each for each in vars(importlib.import_module(path)).values() if isinstance(each, type)]
        if own := [each for each in classes if issubclass(each, base) and each.__module__ == path]:
            return own[-1]
    raise InputError(f"this gnnkit has no {base.__name__.lower()} named {name!r}; upgrade it")

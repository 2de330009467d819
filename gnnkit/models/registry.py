"""Finds the classes that a `ModelRef` names."""

import importlib.util
import shlex
from typing import TypeVar

from gnnkit.core.errors import InputError
from gnnkit.core.ids import short
from gnnkit.core.spec import ModelRef
from gnnkit.models.network import Network
from gnnkit.models.plugins.layer import load_layer
from gnnkit.nn import Layer
from gnnkit.plugins.finding import Plugin, find_plugin

T = TypeVar("T")


def network_class(model: ModelRef) -> type[Network]:
    return _class_in("gnnkit.models", model.network, Network)


def layer_class(model: ModelRef, plugin: str | None = None) -> type[Layer] | None:
    """`plugin` is what the user named just now. A stored run alone never causes their code to be imported."""
    if model.source_id is not None:
        return load_layer(_same_plugin(model, plugin))
    if plugin is not None:
        raise InputError(f"{model.name} is built in, so it takes no plug-in")
    return None if model.layer is None else _class_in("gnnkit.layers", model.layer, Layer)


def _same_plugin(model: ModelRef, given: str | None) -> Plugin:
    if given is None:
        raise InputError(
            f"the run was trained with the plug-in {model.name}, and a run's folder never causes code to be "
            f"imported; name it again with --model {shlex.quote(model.name)}"
        )
    plugin = find_plugin(given)
    if plugin.source_id != model.source_id:
        raise InputError(
            f"{given} is not the source of this run of {model.name}: with the modules that it imports, its "
            f"hash is {short(plugin.source_id)}, not {short(str(model.source_id))}"
        )
    return plugin


def _class_in(package: str, name: str, base: type[T]) -> type[T]:
    """The last subclass of `base` that the module defines."""
    path = f"{package}.{name}"
    if name.isidentifier() and importlib.util.find_spec(path):
        classes = [each for each in vars(importlib.import_module(path)).values() if isinstance(each, type)]
        if own := [each for each in classes if issubclass(each, base) and each.__module__ == path]:
            return own[-1]
    raise InputError(f"this gnnkit has no {base.__name__.lower()} named {name!r}; upgrade it")

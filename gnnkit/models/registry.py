"""Finds the classes that a `ModelRef` names."""

import shlex
from typing import TypeVar

from gnnkit.core.errors import InputError
from gnnkit.core.ids import short
from gnnkit.core.lazy import LazyTable
from gnnkit.core.spec import ModelRef
from gnnkit.models.network import Network
from gnnkit.models.plugins.layer import load_layer
from gnnkit.nn import Layer
from gnnkit.plugins.finding import Plugin, find_plugin
from gnnkit.recipes.model_classes import LAYERS, NETWORKS

T = TypeVar("T")


def network_class(model: ModelRef) -> type[Network]:
    return _built_in(NETWORKS, model.network, "network")


def layer_class(model: ModelRef, plugin: str | None = None) -> type[Layer] | None:
    """`plugin` is what the user named just now. A stored run alone never causes their code to be imported."""
    if model.source_id is not None:
        return load_layer(_same_plugin(model, plugin))
    if plugin is not None:
        raise InputError(f"{model.name} is built in, so it takes no plug-in")
    return None if model.layer is None else _built_in(LAYERS, model.layer, "layer")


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


def _built_in(classes: LazyTable[T], name: str, kind: str) -> T:
    if name not in classes:
        raise InputError(f"this gnnkit has no {kind} named {name!r}; upgrade it")
    return classes[name]

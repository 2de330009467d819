"""Finds the classes that a `ModelRef` names."""

from typing import TypeVar

from gnnkit.core.errors import InputError
from gnnkit.core.lazy import LazyTable
from gnnkit.core.spec import ModelRef
from gnnkit.models.network import Network
from gnnkit.models.plugins.layer import load_layer
from gnnkit.models.plugins.model import load_network
from gnnkit.nn import Layer
from gnnkit.plugins.finding import Plugins, plugin_of_run
from gnnkit.recipes.model_classes import LAYERS, NETWORKS, WHOLE

T = TypeVar("T")


def network_class(model: ModelRef, plugins: Plugins = ()) -> type[Network]:
    if model.network == WHOLE and model.source_id is not None:
        return load_network(plugin_of_run(model.name, model.source_id, plugins))
    return _built_in(NETWORKS, model.network, "network")


def layer_class(model: ModelRef, plugins: Plugins = ()) -> type[Layer] | None:
    if model.network != WHOLE and model.source_id is not None:
        return load_layer(plugin_of_run(model.name, model.source_id, plugins))
    return None if model.layer is None else _built_in(LAYERS, model.layer, "layer")


def _built_in(classes: LazyTable[T], name: str, kind: str) -> T:
    if name not in classes:
        raise InputError(f"this gnnkit has no {kind} named {name!r}; upgrade it")
    return classes[name]

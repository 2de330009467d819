"""Whether a plug-in's class is a layer or a whole model, which its run's id and recipe depend on.

Its signatures tell. They are read from its text if they stand there, so that planning needs no torch.
"""

import ast
import inspect
from dataclasses import dataclass

from gnnkit.plugins.blame import Blame
from gnnkit.plugins.finding import Plugin
from gnnkit.plugins.importing import import_plugin

Parameters = dict[str, bool]  # whether each named one is required, in order and without `self`


@dataclass(frozen=True)
class Kind:
    is_whole: bool = False
    reads_edge_features: bool = False  # so they are on by default
    needs_edge_features: bool = False


def kind_of(plugin: Plugin) -> Kind:
    forward = _parameters(plugin, "forward")
    second = next(iter(list(forward)[1:]), None)
    if second != "edge_index" and (sum(forward.values()) != 1 or second == "h"):
        return Kind()
    constructor = _parameters(plugin, "__init__")
    if second != "edge_index" or _has_hidden_layers(list(constructor)):
        return Kind(is_whole=True, reads_edge_features="edge_dim" in constructor and "ctx" not in constructor)
    mixes_edges_in = constructor.get("nn", False) and "edge_attr" in forward  # GINEConv and NNConv
    return Kind(reads_edge_features=mixes_edges_in, needs_edge_features=mixes_edges_in)


def _has_hidden_layers(names: list[str]) -> bool:
    """PyG's models name these in this order. Its layers name `out_channels` second."""
    widths = ["in_channels", "hidden_channels", "out_channels"]
    return [name for name in names if name in widths] == widths


def _parameters(plugin: Plugin, method: str) -> Parameters:
    written = _as_written(plugin, method)
    if written is not None:
        return written
    with Blame(plugin).while_building():
        cls = getattr(import_plugin(plugin), plugin.class_name, None)
    if not (isinstance(cls, type) and callable(getattr(cls, method, None))):
        return {}  # loading it will say why
    return {
        each.name: each.default is each.empty
        for each in list(inspect.signature(getattr(cls, method)).parameters.values())[1:]
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }


def _as_written(plugin: Plugin, method: str) -> Parameters | None:
    body = ast.parse(plugin.sources[plugin.module].text).body if plugin.sources else []
    cls = {each.name: each for each in body if isinstance(each, ast.ClassDef)}.get(plugin.class_name)
    if cls is None or cls.decorator_list:
        return None
    function = {each.name: each for each in cls.body if isinstance(each, ast.FunctionDef)}.get(method)
    if function is None or function.decorator_list:
        return None
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args][1:]
    required = len(positional) - len(arguments.defaults)
    keywords = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    return {each.arg: place < required for place, each in enumerate(positional)} | {
        each.arg: default is None for each, default in keywords
    }

"""Checks `model.args` against the constructors that will receive them."""

import inspect
import typing
from collections.abc import Mapping
from typing import Any

from gnnkit.core.names import choose
from gnnkit.core.settings import convert

_PREFIX = "model.args."


def share_out(arguments: Mapping[str, Any], network: type, layer: type | None) -> tuple[dict, dict]:
    """The network's arguments and the layer's, each converted to its annotated type."""
    for_network, for_layer = _keywords(network), _keywords(layer) if layer else {}
    open_ended = layer is not None and any(
        each.kind is each.VAR_KEYWORD for each in inspect.signature(layer).parameters.values()
    )
    kinds = {**for_layer, **for_network}
    shares: tuple[dict, dict] = {}, {}
    for name, value in arguments.items():
        if not open_ended:
            name = choose(_PREFIX + name, [_PREFIX + each for each in kinds], "setting").removeprefix(_PREFIX)
        shares[name not in for_network][name] = convert(_PREFIX + name, value, kinds.get(name, Any))
    return shares


def _keywords(cls: type) -> dict[str, Any]:
    """The type of each constructor argument after the first, which is the context or blueprint."""
    try:
        hints = typing.get_type_hints(cls.__init__, include_extras=True)  # type: ignore[misc]
    except NameError:  # annotations that name what only a type checker imports
        hints = {}
    named = list(inspect.signature(cls).parameters.values())[1:]
    return {p.name: hints.get(p.name, Any) for p in named if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}

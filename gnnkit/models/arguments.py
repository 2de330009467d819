"""Checks `model.args` against the constructors that will receive them."""

import inspect
import keyword
import typing
from collections.abc import Container, Iterable, Mapping
from typing import Any

import msgspec

from gnnkit.core.errors import InputError
from gnnkit.core.names import choose
from gnnkit.core.settings import convert

_PREFIX = "model.args."


def share_out(arguments: Mapping[str, Any], network: type, layer: type | None) -> tuple[dict, dict]:
    """The network's arguments and the layer's, each converted to its annotated type."""
    for_network, for_layer = _keywords(network), _keywords(layer) if layer else {}
    open_ended = any(each.kind is each.VAR_KEYWORD for each in _after_first(layer or network))
    kinds = {**for_layer, **for_network}
    # A word of Python's own is spelled `lambda_` in a constructor, and `lambda` in a setting.
    names = {
        _PREFIX + (name[:-1] if keyword.iskeyword(name.removesuffix("_")) else name): name for name in kinds
    }
    shares: tuple[dict, dict] = {}, {}
    for name, value in arguments.items():
        key = _PREFIX + name
        if name not in kinds and (key in names or not open_ended):
            name = names[choose(key, names, "setting")]
        shares[layer is not None and name not in for_network][name] = convert(
            key, value, kinds.get(name, Any)
        )
    return shares


def require_arguments(cls: type, arguments: Mapping[str, Any]) -> None:
    for each in _after_first(cls):
        is_named = each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        if is_named and each.default is each.empty and each.name not in arguments:
            raise InputError(f"the constructor needs {each.name}: add --set {_PREFIX}{each.name}=VALUE")


def signature_after_context(
    parameters: Iterable[inspect.Parameter], given: Container[str | None]
) -> inspect.Signature:
    """What `model.args` may hold for a library's class, as if it took a context. gnnkit fills `given` in."""
    own = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in ("self", "ctx")]
    for each in parameters:
        if each.kind is each.VAR_KEYWORD:
            own.append(each)
        elif each.kind is not each.VAR_POSITIONAL:
            own.append(
                each.replace(kind=each.KEYWORD_ONLY, default=None if each.name in given else each.default)
            )
    return inspect.Signature(own)


def _after_first(cls: type) -> list[inspect.Parameter]:
    """A constructor's first argument is the context or the blueprint."""
    return list(inspect.signature(cls).parameters.values())[1:]


def _keywords(cls: type) -> dict[str, Any]:
    try:
        hints = typing.get_type_hints(cls.__init__, include_extras=True)  # type: ignore[misc]
    except (NameError, TypeError):  # annotations that only a type checker can read
        hints = {}
    named = [each for each in _after_first(cls) if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    return {each.name: _kind(hints.get(each.name), each.default) for each in named}


def _kind(hint: Any, default: Any) -> Any:
    """The annotation, if a setting can be checked against it; else what the default suggests."""
    try:
        if hint is not None and msgspec.inspect.type_info(hint):
            return hint
    except TypeError:
        pass
    if isinstance(default, str):
        return str | list  # so that "none" stays a word
    return bool if isinstance(default, bool) else Any

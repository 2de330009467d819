"""What users' layers and whole models share: finding the class, and explaining its commonest slips."""

import re
from collections.abc import Callable
from typing import TypeVar

from torch import nn

from gnnkit.core.errors import InputError
from gnnkit.core.names import suggest
from gnnkit.plugins.blame import Blame
from gnnkit.plugins.finding import Plugin
from gnnkit.plugins.importing import import_plugin

T = TypeVar("T")
U = TypeVar("U")


def load(
    plugin: Plugin, adapt: Callable[[type[nn.Module]], T], guard: Callable[[T, type[nn.Module], Blame], U]
) -> U:
    """The user's class, made one of gnnkit's kind by `adapt`, and then wrapped in the checks of `guard`."""
    blame = Blame(plugin)
    cls = _class_of(plugin, blame)
    try:
        return guard(adapt(cls), cls, blame)
    except InputError as error:
        raise blame.explain(error, cls.forward) from error


def _class_of(plugin: Plugin, blame: Blame) -> type[nn.Module]:
    with blame.while_building():
        module = import_plugin(plugin)
        cls = getattr(module, plugin.class_name, None)
    if not (isinstance(cls, type) and issubclass(cls, nn.Module)):
        classes = [k for k, v in vars(module).items() if isinstance(v, type) and issubclass(v, nn.Module)]
        problem = "is not defined here" if cls is None else "is not a subclass of torch.nn.Module"
        hint = suggest(plugin.class_name, set(classes) - {"Layer", "Model", "MLP"})
        raise InputError(
            f"{plugin.class_name} {problem}. {hint}", path=plugin.given.rpartition(":")[0] or None
        )
    return cls


def is_lazy(module: nn.Module) -> bool:
    return any(map(nn.parameter.is_lazy, module.parameters()))


def edges_hint(has_edge_features: bool, error: Exception) -> str:
    wanted = isinstance(error, (TypeError, AttributeError)) and re.search("NoneType|edge_|efeat", str(error))
    return (
        "" if has_edge_features or not wanted else "\ne is None unless you add --set model.edge_features=true"
    )

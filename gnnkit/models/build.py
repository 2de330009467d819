"""Builds a network, at a given width or at the widest within a budget."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

import msgspec
import torch
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.nn.parameter import is_lazy

from gnnkit.batching.memory import usable_memory
from gnnkit.batching.statistics import Statistics
from gnnkit.core.errors import InputError, no_effect
from gnnkit.core.spec import MOST_PARAMETERS, ModelRef, ModelSettings
from gnnkit.data.schema import Level, Schema
from gnnkit.models.arguments import share_out
from gnnkit.models.context import ModelContext
from gnnkit.models.network import Network
from gnnkit.models.registry import layer_class, network_class
from gnnkit.nn import UnsuitableWidth
from gnnkit.plugins.finding import Plugins

_WIDEST = 1 << 13
_LONGEST_GAP = 64  # between two widths that a layer accepts
_BYTES_PER_PARAMETER = 16  # with its gradient and Adam's two moments


class TooLarge(InputError):
    pass


class Builder:
    def __init__(
        self,
        model: ModelRef,
        settings: ModelSettings,
        schema: Schema,
        statistics: Statistics,
        outputs: dict[Level, int],
        plugins: Plugins = (),
    ) -> None:
        self._name = model.name
        self._network, layer = network_class(model, plugins), layer_class(model, plugins)
        self._arguments, layer_args = share_out(settings.args, self._network, layer)
        self._plan = ModelContext(settings, schema, statistics, outputs, layer, layer_args)

    def refuse_idle(self, changed: Collection[str]) -> None:
        """Which settings a plug-in reads is known only once it is imported."""
        for key in sorted(set(changed) & set(self._network.idle_settings)):
            raise no_effect(key, f" on {self._name}, whose own arguments go by model.args.NAME")

    def build(self, width: int | None) -> Network:
        settings = msgspec.structs.replace(self._plan.settings, width=width)
        try:
            with _within_memory():
                return self._network(replace(self._plan, settings=settings), **self._arguments)
        except Exception as error:
            if not _is_too_large(error):
                raise
            raise TooLarge(
                f"{self._name} does not fit in memory at model.width = {width}; "
                f"this machine can train {_most_parameters():,} parameters at the most",
                about="model.width",
            ) from None

    def choose_width(self) -> int | None:
        """The width that the settings give, or else the widest within their budget."""
        width, budget = self._plan.settings.width, self._plan.settings.params
        if width is not None or budget is None:
            return width
        if budget > _most_parameters():
            cause = f"this machine's memory can train {_most_parameters():,} parameters, not {budget:,}"
            raise InputError(cause, about=("params", "model.params"))
        if "model.width" in self._network.idle_settings:
            self._check_fixed_size(budget)
            return None
        # Doubling first keeps every trial network near the budget in size.
        fits, too_wide = 0, 8
        while too_wide <= _WIDEST and self._narrowed(too_wide)[1] <= budget:
            fits, too_wide = too_wide, 2 * too_wide
        while too_wide - fits > 1:
            middle = (fits + too_wide) // 2
            fits, too_wide = (middle, too_wide) if self._narrowed(middle)[1] <= budget else (fits, middle)
        if too_wide > _WIDEST:
            raise InputError(f"{self._name} stays within {budget:,} parameters at any width; set model.width")
        width, _ = self._narrowed(fits)
        if not width:
            raise InputError(f"{self._name} does not fit within {budget:,} parameters at any width")
        return width

    def _check_fixed_size(self, budget: int) -> None:
        with torch.random.fork_rng(devices=[]):
            count = count_parameters(self.build(None))
        if count > budget:
            raise InputError(
                f"{self._name} has {count:,} parameters, over the budget of {budget:,}, and no width to fit; "
                "raise --params, or let its constructor take hidden_channels",
                about=("params", "model.params"),
            )

    def _narrowed(self, limit: int) -> tuple[int, int]:
        """The widest acceptable width up to `limit`, and its parameter count; zeros if there is none."""
        refusals: dict[int, UnsuitableWidth] = {}
        for width in range(limit, 0, -1):
            try:
                with torch.random.fork_rng(devices=[]):
                    return width, count_parameters(self.build(width))
            except TooLarge:
                return width, _most_parameters() + 1
            except UnsuitableWidth as refusal:
                refusals[width] = refusal
                if limit - width >= _LONGEST_GAP:
                    # A width that heads and towers divide is refused for the true cause.
                    raise refusals[max(refusals, key=lambda each: math.gcd(each, 120))] from None
        return 0, 0


def _most_parameters() -> int:
    return min(MOST_PARAMETERS, usable_memory() // _BYTES_PER_PARAMETER)


@contextmanager
def _within_memory() -> Iterator[None]:
    """Counts weights as they are declared. The system grants memory at once, and kills only on its use."""
    left = _most_parameters()

    def count(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
        nonlocal left
        left -= 0 if is_lazy(parameter) else parameter.numel()
        if left < 0:
            raise MemoryError

    with register_module_parameter_registration_hook(count):
        yield


def _is_too_large(error: BaseException | None) -> bool:
    """torch's errors for this have no class of their own, and a plug-in's has the true one as its cause."""
    said = isinstance(error, RuntimeError) and any(
        sign in str(error) for sign in ("can't allocate memory", "overflow")
    )
    return said or isinstance(error, MemoryError) or (error is not None and _is_too_large(error.__cause__))


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())

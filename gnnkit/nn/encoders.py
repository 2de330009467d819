"""From a graph's input fields to states."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.data.schema import Field
from gnnkit.nn.modules import Linear, OnBackend


class Factors(NamedTuple):
    """States that are `inputs weight^T`."""

    inputs: Tensor
    weight: Tensor


class StateFactors(NamedTuple):
    node: Factors | None = None
    edge: Factors | None = None


NO_FACTORS = StateFactors()


def narrowed(states: Tensor, weight: Tensor, factors: Factors | None) -> tuple[Tensor, Tensor]:
    """The rows and the weight that give `states weight^T` at the least cost."""
    return (states, weight) if factors is None else (factors.inputs, weight @ factors.weight)


class _Categories(nn.Module, OnBackend):
    def __init__(self, field: Field, width: int) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(len(names), width) for names in field.vocabulary or ())
        if "glorot" in field.traits:
            for weight in self.tables.parameters():
                nn.init.xavier_uniform_(weight)

    def forward(self, values: Tensor) -> Tensor:
        first, *others = (
            ops.lookup(table.get_parameter("weight"), values[:, column], backend=self.backend)
            for column, table in enumerate(self.tables)
        )
        return reduce(Tensor.add_, others, first)


class _Eigenpairs(nn.Module):
    """The sum, over a graph's eigenvectors, of an MLP of the node's entry and the eigenvalue."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = Linear(2, 2 * width), Linear(2 * width, width)

    def forward(self, values: Tensor) -> Tensor:
        entries, eigenvalues = values.chunk(2, dim=1)
        if self.training:
            entries = _with_random_signs(entries)
        pairs = torch.stack([entries, eigenvalues], dim=2).flatten(0, 1)
        states = self.second(self.first(pairs, relu=True), relu=True).unflatten(0, entries.shape)
        return (states * (eigenvalues >= 0)[:, :, None]).sum(1)


def _with_random_signs(columns: Tensor) -> Tensor:
    return columns * (2 * torch.randint(2, (columns.shape[1],), device=columns.device) - 1)


def _map_of(field: Field, width: int) -> nn.Module:
    if field.vocabulary:
        return _Categories(field, width)
    return _Eigenpairs(width) if "eigenpairs" in field.traits else Linear(field.width, width)


class Encoder(nn.Module):
    """The sum of an embedding of each category and a linear map of each numeric field.

    With no fields the input is the constant 1. With `raw`, purely numeric fields are only joined.
    """

    def __init__(self, fields: Sequence[Field], width: int, *, raw: bool = False) -> None:
        super().__init__()
        self.fields = tuple(fields)
        self.raw = raw and not any(field.vocabulary for field in fields)
        self.width = sum(field.width for field in fields) or 1 if self.raw else width
        # It follows the module's precision and device, even when there are no parameters.
        self.one: Tensor
        self.register_buffer("one", torch.ones(1, 1), persistent=False)
        self.maps = nn.ModuleList()
        if not self.raw:
            self.maps.extend(_map_of(field, width) for field in fields)
            if not fields:
                self.maps.append(Linear(1, width))

    @property
    def types(self) -> int:
        """How many values the input takes, where it is the single category `x`; else 0."""
        if len(self.fields) != 1 or self.fields[0].name != "x" or self.fields[0].shape:
            return 0
        return len(self.fields[0].vocabulary[0]) if self.fields[0].vocabulary else 0

    def table(self) -> Tensor:
        """The state of each of `types`."""
        return self.maps[0].get_parameter("tables.0.weight")

    def forward(self, values: Mapping[str, Tensor], rows: int) -> Tensor:
        inputs = [self._matrix(field, values[field.name]) for field in self.fields] or [
            self.one.expand(rows, 1)
        ]
        if self.raw:
            return inputs[0] if len(inputs) == 1 else torch.cat(inputs, dim=1)
        first, *others = (encode(each) for encode, each in zip(self.maps, inputs, strict=True))
        return sum(others, first)

    def factors(self, values: Mapping[str, Tensor], rows: int) -> Factors | None:
        """The states as a product, where they come from one category or a few numbers, and it is narrower."""
        if len(self.maps) != 1 or any("signless" in field.traits for field in self.fields):
            return None
        ones, linear = self.one.expand(rows, 1), self.maps[0]
        inputs = self._matrix(self.fields[0], values[self.fields[0].name]) if self.fields else ones
        if isinstance(linear, Linear) and 2 * linear.in_features < self.width:
            return Factors(torch.cat([inputs, ones], 1), torch.cat([linear.weight, linear.bias[:, None]], 1))
        if 0 < 2 * self.types < self.width:
            one_hots = torch.eye(self.types, dtype=self.one.dtype, device=inputs.device)
            return Factors(one_hots.index_select(0, inputs[:, 0]), self.table().T)
        return None

    def _matrix(self, field: Field, values: Tensor) -> Tensor:
        values = values.reshape(len(values), field.width)
        if field.vocabulary:
            return values.long()
        values = values.to(self.one.dtype)
        return _with_random_signs(values) if self.training and "signless" in field.traits else values

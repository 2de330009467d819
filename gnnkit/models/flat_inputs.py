"""Inputs as one plain matrix, for the networks that were published without an embedding."""

from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor, nn

from gnnkit.data.schema import Field, Schema
from gnnkit.graph import Graph
from gnnkit.nn import Dropout
from gnnkit.nn.encoders import Encoder


class FlatFields(nn.Module):
    """Numeric fields as they are, then each category one-hot. With no fields, the constant 1."""

    def __init__(self, fields: Sequence[Field]) -> None:
        super().__init__()
        self.categories = [field for field in fields if field.vocabulary]
        numbers = [field for field in fields if not field.vocabulary]
        self.numbers = Encoder(numbers, 1, raw=True)
        self.only_categories = bool(self.categories) and not numbers
        self.width = sum(len(names) for field in self.categories for names in field.vocabulary or ())
        self.width += 0 if self.only_categories else self.numbers.width

    def forward(self, values: Mapping[str, Tensor], rows: int) -> Tensor:
        numbers = self.numbers(values, rows)
        one_hot = [each.to(numbers.dtype) for each in self._one_hot(values, rows)]
        return torch.cat(one_hot if self.only_categories else [numbers, *one_hot], dim=1)

    def _one_hot(self, values: Mapping[str, Tensor], rows: int) -> Iterator[Tensor]:
        for field in self.categories:
            columns = values[field.name].reshape(rows, field.width).split(1, dim=1)
            for column, names in zip(columns, field.vocabulary or (), strict=True):
                yield column == torch.arange(len(names), device=column.device)


class FlatInputs(nn.Module):
    """[nodes, width]: each node's inputs, followed by those of its graph."""

    def __init__(self, schema: Schema, dropout: float) -> None:
        super().__init__()
        self.nodes = FlatFields(schema.at("node", "input"))
        self.graphs = FlatFields(fields) if (fields := schema.at("graph", "input")) else None
        self.width = self.nodes.width + (self.graphs.width if self.graphs else 0)
        self.dropout = Dropout(dropout)

    def forward(self, g: Graph) -> Tensor:
        x = self.nodes(g.node, g.num_nodes)
        if self.graphs is not None:
            x = torch.cat([x, self.graphs(g.graph, g.num_graphs).index_select(0, g.graph_of_node)], dim=1)
        return self.dropout(x)

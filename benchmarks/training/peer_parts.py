"""Input maps, perceptrons and heads for the peers' networks, in stock torch."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from gnnkit.data.schema import Field


class Embeddings(nn.Module):
    """OGB's encoder: the sum of a table for each column."""

    def __init__(self, field: Field, width: int) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(len(names), width) for names in field.vocabulary)

    def forward(self, codes: Tensor) -> Tensor:
        first, *others = (table(codes[:, at]) for at, table in enumerate(self.tables))
        return sum(others, first)


class AtomsAndWalks(nn.Module):
    """For a matrix of the atoms' codes, and then their return probabilities."""

    def __init__(self, atoms: Field, steps: int, width: int, share: float) -> None:
        super().__init__()
        channels, self.columns = round(share * width), [atoms.width, steps]
        self.atoms = Embeddings(atoms, width - channels)
        self.walks = nn.Sequential(nn.BatchNorm1d(steps), nn.Linear(steps, channels))

    def forward(self, x: Tensor) -> Tensor:
        codes, walks = x.split(self.columns, dim=1)
        return torch.cat([self.atoms(codes.long()), self.walks(walks)], dim=1)


def input_map(fields: tuple[Field, ...], width: int) -> nn.Module:
    if not fields or not fields[0].vocabulary:
        return nn.Linear(fields[0].width if fields else 1, width)
    field = fields[0]
    return Embeddings(field, width) if field.shape else nn.Embedding(len(field.vocabulary[0]), width)


def perceptron(*widths: int) -> nn.Module:
    return nn.Sequential(*[part for pair in pairwise(widths) for part in (nn.ReLU(), nn.Linear(*pair))][1:])


def gin_mlp(width: int, widening: int = 1) -> nn.Module:
    inner = widening * width
    return nn.Sequential(nn.Linear(width, inner), nn.BatchNorm1d(inner), nn.ReLU(), nn.Linear(inner, width))


def make_head(kind: str, width: int, outputs: int, dropout: float) -> nn.Module:
    if kind == "wide-4":
        inner = [part for _ in range(3) for part in (nn.Dropout(dropout), nn.Linear(width, width), nn.GELU())]
        return nn.Sequential(*inner, nn.Dropout(dropout), nn.Linear(width, outputs))
    return perceptron(width, *((width // 2, width // 4) if kind == "mlp" else ()), outputs)

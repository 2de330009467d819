"""For networks that hold a row for each node of the graph that they were fitted on."""

import hashlib

import torch
from torch import Tensor, nn

from gnnkit.core.errors import InputError
from gnnkit.graph import Graph


def _digest(g: Graph) -> bytes:
    return hashlib.sha256(torch.cat([g.in_ptr, g.src]).long().cpu().numpy().tobytes()).digest()


class NodeTable(nn.Module):
    """Fitted rows, which it hands out only for the very graph that they belong to."""

    rows: Tensor
    digest: Tensor

    def __init__(self, nodes: int, width: int) -> None:
        super().__init__()
        self.register_buffer("rows", torch.zeros(nodes, width))
        self.register_buffer("digest", torch.zeros(hashlib.sha256().digest_size, dtype=torch.uint8))

    def fill(self, g: Graph, rows: Tensor) -> None:
        self.rows.copy_(rows)
        self.digest.copy_(torch.tensor(list(g.derived(_digest))))

    def forward(self, g: Graph) -> Tensor:
        if bytes(self.digest.tolist()) != g.derived(_digest):
            raise InputError(
                "this model is tied to the graph that it was fitted on, and this is another graph"
            )
        return self.rows

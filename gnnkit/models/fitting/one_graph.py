"""For networks that hold a row for each node of the graph that they were fitted on."""

import hashlib

import torch
from torch import Tensor, nn

from gnnkit.core.errors import InputError
from gnnkit.graph import Graph


def _digest(g: Graph) -> bytes:
    return hashlib.sha256(torch.cat([g.in_ptr, g.src]).long().cpu().numpy().tobytes()).digest()


def _check_graph(digest: Tensor, g: Graph) -> None:
    if bytes(digest.tolist()) != g.derived(_digest):
        raise InputError("this model is tied to the graph that it was fitted on, and this is another graph")


class NodeEmbeddings(nn.Module):
    """A learned row for each node. It is tied to the first graph that it scores, which validation gives.

    A training step may see fewer edges, since it hides its own links.
    """

    digest: Tensor

    def __init__(self, nodes: int, width: int) -> None:
        super().__init__()
        self.rows = nn.Parameter(nn.init.xavier_normal_(torch.empty(nodes, width), gain=2**0.5))
        self.register_buffer("digest", torch.zeros(hashlib.sha256().digest_size, dtype=torch.uint8))

    def forward(self, g: Graph) -> Tensor:
        if not self.training:
            if not self.digest.any():
                self.digest.copy_(torch.tensor(list(g.derived(_digest))))
            _check_graph(self.digest, g)
        return self.rows.clone()  # a layer may change its input in place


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
        _check_graph(self.digest, g)
        return self.rows

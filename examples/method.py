"""A method in one file: a model with a virtual node and a loss of its own, an encoding and a rewiring.

gnnkit train --model examples/method.py:Method --dataset zinc --params 100k --set model.edge_features=true \
    --set data.features=examples/method.py:shells:4 --set data.transform=examples/method.py:shortcuts
gnnkit train --model gcn --dataset zinc --params 100k
gnnkit train --model gin --dataset zinc --params 100k
gnnkit report runs

The study beside it says the same, for four seeds:

gnnkit sweep examples/method.toml
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path
from torch import Tensor, nn

from gnnkit import Graph, GraphRecord, Model, ModelContext


def _distances(g: GraphRecord) -> NDArray[np.float64]:
    edges = coo_array((np.ones(len(g.src)), (g.src, g.dst)), shape=(g.num_nodes, g.num_nodes))
    return shortest_path(edges.tocsr(), unweighted=True)


def shells(g: GraphRecord, radius: int) -> NDArray[np.float64]:
    """How many nodes are 1, ..., `radius` steps away, on a logarithmic scale."""
    return np.log1p((_distances(g)[..., None] == np.arange(1, radius + 1)).sum(1))


def shortcuts(g: GraphRecord) -> tuple[NDArray[np.intp], ...]:
    return np.isin(_distances(g), (1, 2)).nonzero()


class Method(Model):
    def __init__(self, ctx: ModelContext, *, shrink: float = 1e-3) -> None:
        super().__init__()
        self.shrink = shrink
        self.encode = ctx.encoder()
        self.virtual_node = ctx.virtual_node()
        self.blocks = nn.ModuleList(ctx.block("gatedgcn", index) for index in range(ctx.layers))
        self.head = ctx.head(ctx.width)

    def forward(self, g: Graph) -> Tensor:
        h, e = self.encode(g)
        v = None
        for index, block in enumerate(self.blocks):
            h, v = self.virtual_node(g, h, v, index)
            h, e = block(g, h, e)
        self.add_loss("size", self.shrink * h.square().mean())
        return self.head(g, h)

import torch
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.core.spec import Fraction
from gnnkit.graph import Graph
from gnnkit.layers._graphsnn import Exponent, coefficients
from gnnkit.nn import BatchNorm, Context, Dropout, Layer, Linear


class GraphSNN(Layer):
    """h_i' = MLP(gamma M_ii h_i + sum_j M_ij h_j)  (Wijesinghe and Wang 2022).

    M is in `_graphsnn`. The MLP is twice (Lin, dropout, ReLU, BN), then Lin.
    With edge features, the message is ReLU(h_j + Lin(e_ij)) in place of h_j.
    """

    accepts_padding = True

    def __init__(self, ctx: Context, *, lambda_: Exponent = 2.0, mlp_dropout: Fraction = 0.0) -> None:
        super().__init__()
        self.lambda_ = lambda_
        self.gamma = nn.Parameter(torch.tensor(0.1))
        self.edge_map = Linear(ctx.d_edge, ctx.d_in) if ctx.d_edge else None
        self.maps = nn.ModuleList(Linear(d_in, ctx.d_out) for d_in in (ctx.d_in, ctx.d_out))
        self.norms = nn.ModuleList(BatchNorm(ctx.d_out) for _ in self.maps)
        self.dropout = Dropout(mlp_dropout)
        self.last = Linear(ctx.d_out, ctx.d_out)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        along, own = coefficients(g, self.lambda_, h.dtype)
        if self.edge_map is None:
            around = ops.propagate(g, h, weight=along)
        else:
            messages = (ops.gather_src(g, h) + self.edge_map(e)).relu()
            around = ops.aggregate(g, None, ["sum"], at_edge=along[:, None] * messages).squeeze(1)
        z = around.addcmul(self.gamma * own, h)
        for linear, norm in zip(self.maps, self.norms, strict=True):
            z = norm(self.dropout(linear(z)).relu(), g.node_mask)
        return self.last(z), e

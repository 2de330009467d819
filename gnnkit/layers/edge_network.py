from torch import Tensor, nn
from torch.nn import functional

from gnnkit import ops
from gnnkit.core.errors import no_effect
from gnnkit.core.spec import Count
from gnnkit.graph import Graph
from gnnkit.nn import Context, Layer, Linear

_USUAL_HIDDEN = 16


class EdgeNetwork(Layer):
    """h_i' = GRU(input = sum_j A(e_ij) h_j, state = h_i)  (Gilmer et al. 2017).

    A(e) = sum_k z_k A_k with z = [ReLU(Lin(e)), 1] is a two-layer MLP whose output is a matrix. Each
    A_k is applied after the sum over j, so no matrix is ever formed for an edge. Without e, z = [1].
    """

    accepts_padding = True

    def __init__(self, ctx: Context, *, edge_hidden: Count = _USUAL_HIDDEN) -> None:
        super().__init__()
        if not ctx.d_edge and edge_hidden != _USUAL_HIDDEN:
            raise no_effect("model.args.edge_hidden", ": there are no edge features")
        self.hidden = Linear(ctx.d_edge, edge_hidden) if ctx.d_edge else None
        self.terms = 1 + edge_hidden if ctx.d_edge else 1
        self.matrices = Linear(self.terms * ctx.d_in, ctx.d_in, bias=False)
        self.update = nn.GRUCell(ctx.d_in, ctx.d_in)

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        z = None if self.hidden is None else functional.pad(self.hidden(e).relu(), (0, 1), value=1.0)
        return self.update(self.matrices(ops.propagate(g, h.repeat(1, self.terms), weight=z)), h), e

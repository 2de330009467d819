import torch
from torch import Tensor, nn
from torch.nn import functional

from gnnkit import ops
from gnnkit.core.spec import Natural
from gnnkit.graph import Graph
from gnnkit.nn import Context, Layer, Linear


def _shares(g: Graph, types: int, dtype: torch.dtype) -> Tensor:
    """[edges, types]: 1 / |N_r(i)| under each edge's own type r, and 0 elsewhere."""
    is_type = functional.one_hot(g.edge["x"], types).to(dtype)
    counts = ops.aggregate(g, None, ["sum"], at_edge=is_type).squeeze(1)
    return is_type / ops.gather_dst(g, counts.clamp(min=1))


class RGCN(Layer):
    """h_i' = b + W_0 h_i + sum over edge types r of W_r mean over j in N_r(i) of h_j.

    With `bases`, W_r = sum_b a_rb V_b  (Schlichtkrull et al. 2018). Without `own_term`, W_0 = 0.
    """

    accepts_padding = True

    def __init__(self, ctx: Context, *, bases: Natural = 0, own_term: bool = True) -> None:
        super().__init__()
        self.types, self.matrices = ctx.edge_types, bases or ctx.edge_types
        self.own = Linear(ctx.d_in, ctx.d_out) if own_term else None
        self.around = Linear(self.matrices * ctx.d_in, ctx.d_out, bias=not own_term)
        self.mix = nn.Parameter(nn.init.xavier_uniform_(torch.empty(self.types, bases))) if bases else None

    def forward(self, g: Graph, h: Tensor, e: Tensor | None) -> tuple[Tensor, Tensor | None]:
        shares = g.derived(_shares, self.types, h.dtype)
        weight = shares if self.mix is None else shares @ self.mix
        around = self.around(ops.propagate(g, h.repeat(1, self.matrices), weight=weight))
        return around if self.own is None else self.own(h) + around, e

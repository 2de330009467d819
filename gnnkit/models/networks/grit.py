from typing import NamedTuple

import torch
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.core.errors import InputError
from gnnkit.core.spec import Count, Fraction
from gnnkit.graph import Graph, offsets
from gnnkit.layers._pair_attention import PairAttention
from gnnkit.models.heads import make_head
from gnnkit.models.inputs import ReadsInputs
from gnnkit.models.network import Blueprint, Output
from gnnkit.nn import Linear

_MOST_NODES = 1_000


class Pairs(NamedTuple):
    graph: Graph  # with an edge j -> i for every ordered pair within a graph, i = j included
    of_edge: Tensor  # the pair that each of the true edges is
    of_node: Tensor  # the pair (i, i)
    walks: Tensor  # the chance that a walk from i is at j after 0, 1, ... steps


def all_pairs(g: Graph, steps: int, dtype: torch.dtype) -> Pairs:
    owner = g.graph_of_node
    place = torch.arange(g.num_nodes, device=g.device) - g.node_ptr[owner]  # within its own graph
    in_ptr = offsets(g.node_counts[owner])
    dst = torch.repeat_interleave(in_ptr.diff())
    src_place = torch.arange(len(dst), device=g.device) - in_ptr[dst]
    src = g.node_ptr[owner[dst]] + src_place
    masks = {} if g.node_mask is None else {"node_mask": g.node_mask, "edge_mask": g.node_mask[dst]}
    pairs = Graph(src, in_ptr, g.node_ptr, backend=g.backend, **masks)  # type: ignore[arg-type]

    # Row j holds the chance of being at j, for a walk from each place in j's graph.
    at = nn.functional.one_hot(place, int(g.node_counts.max())).to(dtype)
    share, walks = 1 / g.out_degree.clamp(min=1).to(dtype), []
    for _ in range(steps):
        walks.append(at[src, place[dst]])
        at = ops.propagate(g, at, src_scale=share)
    return Pairs(pairs, in_ptr[g.dst] + place[g.src], in_ptr[:-1] + place, torch.stack(walks, dim=1))


class GRIT(ReadsInputs):
    """A Transformer with a state for each ordered pair of nodes, and no message passing (Ma et al. 2023).

    With R_ij = (T^0, ..., T^(steps - 1))_ij and T = D^-1 A, h_i starts as its inputs' map + W R_ii, and e_ij
    as that of the edge j -> i, if there is one, + W' R_ij.
    """

    def __init__(
        self, plan: Blueprint, *, steps: Count = 21, heads: Count = 8, attention_dropout: Fraction = 0.2
    ) -> None:
        super().__init__(plan)
        settings, width, self.steps = plan.settings, plan.width, steps
        if (most := plan.statistics.max_nodes) > _MOST_NODES:
            cause = f"grit keeps a state for each pair, so a graph may have {_MOST_NODES:,} nodes"
            raise InputError(f"{cause}, and one has {most:,}")
        self.node_walks, self.pair_walks = Linear(steps, width, bias=False), Linear(steps, width, bias=False)
        nn.init.xavier_uniform_(self.node_walks.weight)
        nn.init.xavier_uniform_(self.pair_walks.weight)
        self.layers = nn.ModuleList(
            PairAttention(plan.context(width, width, index=index), heads, attention_dropout)
            for index in range(settings.layers)
        )
        if settings.head == "none":
            raise InputError("grit needs a head; set model.head=linear", about="model.head")
        self.heads = nn.ModuleDict(
            {
                level: make_head(settings.head, level, width, count, settings.readout, settings.dropout)
                for level, count in plan.outputs.items()
            }
        )

    def forward(self, g: Graph) -> Output:
        h, bonds = self.encode(g)
        pairs = g.derived(all_pairs, self.steps, self.node_walks.weight.dtype)
        h, e = h + self.node_walks(pairs.walks[pairs.of_node]), self.pair_walks(pairs.walks)
        e = e if bonds is None else e.index_add(0, pairs.of_edge, bonds.to(e.dtype))
        log_degree = g.in_degree.to(h.dtype).log1p()[:, None]
        for layer in self.layers:
            h, e = layer(pairs.graph, h, e, log_degree)
        return Output({level: head(g, h) for level, head in self.heads.items()})  # type: ignore[misc]

    def first_layer(self) -> nn.Module:
        return self.layers[0]

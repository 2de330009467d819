"""A + I, and its symmetric normalisation P. Ask for both through `g.derived`."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from gnnkit import ops
from gnnkit.graph import Graph


def with_self_loops(g: Graph) -> Graph:
    """The structure alone, with one more edge into each node, from itself."""
    nodes, edges = (torch.arange(count, device=g.device) for count in (g.num_nodes, g.num_edges))
    in_ptr = g.in_ptr + torch.arange(g.num_nodes + 1, device=g.device)
    places = torch.cat([edges + g.dst, in_ptr[1:] - 1])
    src = torch.empty_like(places).scatter_(0, places, torch.cat([g.src, nodes]))
    return replace(g, src=src, in_ptr=in_ptr, edge={}, edge_mask=None, layers=(), estimate=None)


class Smoothing(NamedTuple):
    """P_ij = 1 / sqrt((outdeg_j + 1) (deg_i + 1)), on each edge j -> i of `looped`."""

    looped: Graph
    src_scale: Tensor
    dst_scale: Tensor

    def __call__(self, h: Tensor, weight: Tensor | None = None) -> Tensor:
        """P h. `weight` has a factor for each entry of P."""
        return ops.propagate(
            self.looped, h, weight=weight, src_scale=self.src_scale, dst_scale=self.dst_scale
        )


def smoothing(g: Graph, dtype: torch.dtype) -> Smoothing:
    src_scale, dst_scale = ((degree + 1).to(dtype).rsqrt() for degree in (g.out_degree, g.in_degree))
    return Smoothing(g.derived(with_self_loops), src_scale, dst_scale)

"""`rectified_sum` on the CPU, with no edges x width array. Backward works the messages out again."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from gnnkit.graph import Graph
from gnnkit.ops.cpu.launch import Array, Kernel, node_bounds, whole_graph_bounds
from gnnkit.ops.cpu.messages import can_fuse, edge_grads, joined
from gnnkit.ops.derivatives import first_order

_ZERO = np.float32(0)


@Kernel
def _forward(
    bounds: Array, in_ptr: Array, src: Array, h: Array, table: Array, rows: Array, out: Array
) -> None:
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1]):
            total = out[i]
            for c in range(len(total)):
                total[c] = 0
            for k in range(in_ptr[i], in_ptr[i + 1]):
                state, term = h[src[k]], table[rows[k]]
                for c in range(len(total)):
                    message = state[c] + term[c]
                    total[c] += _ZERO if message <= 0 else message  # so that a NaN shows


@Kernel
def _backward(
    bounds: Array, in_ptr: Array, src: Array, h: Array, table: Array, rows: Array, grad: Array, grad_h: Array,
    grad_tables: Array,
) -> None:  # fmt: skip
    for part in prange(len(bounds) - 1):
        grad_table = grad_tables[np.int64(part) % len(grad_tables)]
        for i in range(bounds[part], bounds[part + 1]):
            by_total = grad[i]
            for k in range(in_ptr[i], in_ptr[i + 1]):
                state, term, by_state, by_term = (
                    h[src[k]],
                    table[rows[k]],
                    grad_h[src[k]],
                    grad_table[rows[k]],
                )
                for c in range(len(by_total)):
                    passed = by_total[c]
                    passed = _ZERO if state[c] + term[c] <= 0 else passed
                    by_state[c] += passed
                    by_term[c] += passed


class _RectifiedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, g: Graph, h: Tensor, at_edge: Tensor, edge_rows: Tensor | None) -> Tensor:
        can_fuse(["sum"], [h], at_edge, edge_rows)  # which refuses a row that the table lacks
        rows, out = (
            torch.arange(g.num_edges) if edge_rows is None else edge_rows.contiguous(),
            torch.empty_like(h),
        )
        _forward(node_bounds(g), g.in_ptr, g.src, h, at_edge, rows, out)
        ctx.g = g
        ctx.save_for_backward(h, at_edge, edge_rows, rows)
        return out

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        g, bounds, (h, at_edge, edge_rows, rows) = ctx.g, whole_graph_bounds(ctx.g), ctx.saved_tensors
        grad_h, (grad_tables, _) = torch.zeros_like(h), edge_grads(at_edge, edge_rows, len(bounds) - 1)
        assert grad_tables is not None
        _backward(bounds, g.in_ptr, g.src, h, at_edge, rows, grad.contiguous(), grad_h, grad_tables)
        return None, grad_h, joined(grad_tables), None


def rectified_sum(g: Graph, h: Tensor, at_edge: Tensor, edge_rows: Tensor | None) -> Tensor | None:
    """None where only the separate operations will do."""
    if at_edge.dtype != h.dtype:
        return None
    return _RectifiedSum.apply(g, h.contiguous(), at_edge.contiguous(), edge_rows)

"""Row-wise operations that are worth fusing."""

from collections.abc import Callable

from torch import Tensor

from gnnkit.core.spec import Activation, Backend
from gnnkit.graph import Graph
from gnnkit.ops.dispatch import expect_rows, implementation
from gnnkit.ops.reference import NormState


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, *, backend: Backend = "auto") -> Tensor:
    """x weight^T + bias, by the fastest matrix product for this machine."""
    return implementation("linear", backend, x)(x, weight, bias)


def tower_linear(
    g: Graph, x: Tensor, weight: Tensor, scalers: Callable[[Tensor], Tensor] | None = None
) -> Tensor:
    """A separate linear map for each tower, scaled by degree: [nodes, towers * out].

        out[i, t] = sum over s and a of scalers(deg_i)[s] * x[i, a, t] @ weight[t, s, a]

    `x` is [nodes, parts, towers * f] and `weight` is [towers, scalers, parts, f, out].
    `scalers` maps a vector of degrees to [degrees, scalers]; without it there is one scaler, 1.
    """
    towers, count, parts, width, _ = weight.shape
    if x.shape != (g.num_nodes, parts, towers * width) or (scalers is None and count != 1):
        raise ValueError(f"x of shape {tuple(x.shape)} does not suit a weight of {tuple(weight.shape)}")
    return implementation("tower_linear", g.backend, x)(g, x, weight, scalers)


def batch_norm(
    x: Tensor,
    state: NormState | None,
    *,
    mask: Tensor | None = None,
    row_scale: Tensor | None = None,
    activation: Activation = "none",
    residual: Tensor | None = None,
    backend: Backend = "auto",
) -> Tensor:
    """residual + activation(BN(row_scale * x)): the tail of a layer. Without `state`, BN is left out.

    Rows outside `mask` take no part in the statistics. One row has no variance, so a batch of one is
    normalised with the running statistics and does not move them.
    """
    if x.dim() != 2 or (state is not None and state.weight.shape[0] != x.shape[1]):
        wanted = "a matrix" if state is None else f"[rows, {state.weight.shape[0]}]"
        raise ValueError(f"expected {wanted}, not a tensor of shape {tuple(x.shape)}")
    if residual is not None and residual.shape != x.shape:
        raise ValueError(f"cannot add a residual of shape {tuple(residual.shape)} to {tuple(x.shape)}")
    expect_rows("mask", mask, x.shape[0], "rows")
    expect_rows("row_scale", row_scale, x.shape[0], "rows")
    return implementation("batch_norm", backend, x)(x, state, mask, row_scale, activation, residual)

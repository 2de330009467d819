"""Row-wise operations that are worth fusing."""

from collections.abc import Sequence

from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function_unary

from gnnkit.core.spec import Activation, Backend
from gnnkit.ops.dispatch import implementation
from gnnkit.ops.reference import ACTIVATIONS, NormState, TailArguments


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, relu: bool = False, backend: Backend = "auto"
) -> Tensor:
    """x weight^T + bias, then ReLU if asked, by the fastest matrix product for this machine.

    `bias` is one row, or has a row for each of x's.
    """
    return implementation("linear", backend, x)(x, weight, bias, relu)


def dropout(x: Tensor, rate: float, residual: Tensor | None = None, *, backend: Backend = "auto") -> Tensor:
    """residual + x, where each value of x is 0 with the chance `rate` and otherwise divided by 1 - rate.

    It follows torch's seed, but each backend draws masks of its own. Outside training, pass the rate 0.
    """
    if not 0 <= rate <= 1:
        raise ValueError(f"a rate of dropout lies from 0 to 1, not at {rate}")
    if not rate:
        return x if residual is None else residual + x
    if has_torch_function_unary(x):  # so that a rehearsal can leave it out, as it does torch's own
        return handle_torch_function(dropout, (x,), x, rate, residual, backend=backend)
    return implementation("dropout", backend, x)(x, rate, residual)


def unit_rows(x: Tensor, activation: Activation = "none", *, backend: Backend = "auto") -> Tensor:
    """activation(x_i / max(|x_i|, 1e-12)) for each row of a matrix."""
    if x.dim() != 2:
        raise ValueError(f"expected a matrix, not a tensor of shape {tuple(x.shape)}")
    out = implementation("unit_rows", backend, x)(x, activation == "relu")
    return out if activation == "relu" else ACTIVATIONS[activation](out)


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
    check_tail(x.shape, TailArguments(state, row_scale, activation, residual, mask))
    return implementation("batch_norm", backend, x)(x, state, mask, row_scale, activation, residual)


def check_tail(shape: Sequence[int], tail: TailArguments) -> None:
    shape, state, residual = tuple(shape), tail.state, tail.residual
    if len(shape) != 2 or (state is not None and state.weight.shape[0] != shape[1]):
        wanted = "a matrix" if state is None else f"[rows, {state.weight.shape[0]}]"
        raise ValueError(f"expected {wanted}, not a tensor of shape {shape}")
    if state is not None and any(each.shape != shape[1:] for each in state[:4]):
        raise ValueError(f"a norm's parameters and statistics need a value for each of {shape[1]} columns")
    if residual is not None and residual.shape != shape:
        raise ValueError(f"cannot add a residual of shape {tuple(residual.shape)} to {shape}")
    for name, values in (("mask", tail.mask), ("row_scale", tail.row_scale)):
        if values is not None and values.shape != shape[:1]:
            found = tuple(values.shape)
            raise ValueError(f"{name} has shape {found}, but needs one value for each of {shape[0]} rows")


def through_tail(x: Tensor, tail: TailArguments, backend: Backend) -> Tensor:
    return batch_norm(x, **tail._asdict(), backend=backend)


def lookup(table: Tensor, rows: Tensor, *, backend: Backend = "auto") -> Tensor:
    """The rows of a matrix that a vector numbers."""
    if table.dim() != 2 or rows.dim() != 1:
        raise ValueError(f"expected a matrix and a vector, not {tuple(table.shape)} and {tuple(rows.shape)}")
    return implementation("lookup", backend, table)(table, rows)

"""Compiles a program once for each process, and runs it on torch's threads."""

import functools
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from llvmlite import binding as llvm
from llvmlite import ir
from numba import prange, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from torch import Tensor

from gnnkit.ops.cpu.large import new_matrix
from gnnkit.ops.cpu.launch import Array, Kernel, balanced_bounds
from gnnkit.ops.cpu.simd import lanes
from gnnkit.ops.lazy.expressions import Program, Steps
from gnnkit.ops.lazy.kernels.groups import Groups, groups_of
from gnnkit.ops.lazy.kernels.loops import SIGNATURE, Ending, Loops


@functools.cache
def _compiled(steps: Steps, ending: Ending, is_backward: bool) -> tuple[int, Any]:
    """The kernel's address, and the engine that keeps it there.

    The loops are emitted as they should run, so LLVM has only to choose instructions and registers. That is
    about as quick as reading a cache on disk would be.
    """
    module = ir.Module()
    loops = Loops(ir.Function(module, SIGNATURE, "kernel"), steps, ending)
    (loops.backward if is_backward else loops.forward)()
    with global_compiler_lock:
        triple, processor, features = cpu_target.target_context.codegen().magic_tuple()
        machine = llvm.Target.from_triple(triple).create_target_machine(processor, features, jit=True)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(module)), machine)
        engine.finalize_object()
        return engine.get_function_address("kernel"), engine


@intrinsic
def _call(typing: Any, kernel: Any, arguments: Any, part: Any, first: Any, stop: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        words = lanes.address(context, builder, (arguments, types.intp), (values[1], values[2].type(0)))
        builder.call(builder.inttoptr(values[0], SIGNATURE.as_pointer()), [words, *values[2:]])

    return types.void(types.int64, arguments, types.int64, types.int64, types.int64), generate


@Kernel
def _run(bounds: Array, kernel: int, arguments: Array) -> None:
    for part in prange(len(bounds) - 1):
        _call(kernel, arguments, np.int64(part), bounds[part], bounds[part + 1])  # type: ignore[call-arg]


def forward(
    program: Program, ending: Ending, tensors: Sequence[Tensor], out: Tensor, ties: Tensor | None = None
) -> None:
    groups = groups_of(program.key, program.edges)
    kernel, _ = _compiled(program.steps, ending, False)
    _launch(kernel, balanced_bounds(groups.starts), program, groups, (out, ties, None), tensors, [])


def backward(
    program: Program,
    ending: Ending,
    tensors: Sequence[Tensor],
    gradient: Tensor,
    out: Tensor | None = None,
    ties: Tensor | None = None,
) -> list[Tensor | None]:
    """Of each tensor. Where edges of two groups may add to one row, each thread has a copy of its own."""
    groups, leaves = groups_of(program.key, program.edges), program.leaves
    bounds = balanced_bounds(groups.starts)
    if len(bounds) > 2:
        # The copies must not cost more than the array of all edges that fusion spares.
        pairs = zip(tensors, leaves, strict=True)
        rows = max((len(each) for each, leaf in pairs if leaf.op == "gathered"), default=1)
        parts = min(len(bounds) - 1, max(program.edges // rows, 2))
        bounds = bounds[np.arange(parts + 1) * (len(bounds) - 1) // parts]
    parts, rooms, strides = len(bounds) - 1, [], []
    for tensor, leaf in zip(tensors, leaves, strict=True):
        if leaf.is_learned:
            rows, is_added_to = tensor.numel() // leaf.width, leaf.op in ("gathered", "shared")
            room = new_matrix(rows * parts if is_added_to else rows, leaf.width)
            if is_added_to:
                room.zero_()
            elif leaf.op == "grouped" and rows > groups.count:
                room[groups.count :].zero_()
            rooms.append(room)
            strides.append(4 * tensor.numel() if is_added_to else 0)
    kernel, _ = _compiled(program.steps, ending, True)
    _launch(kernel, bounds, program, groups, (out, ties, _in_memory(gradient)), [*tensors, *rooms], strides)
    filled = iter(rooms)
    return [
        _joined(next(filled), tensor) if leaf.is_learned else None
        for tensor, leaf in zip(tensors, leaves, strict=True)
    ]


def _in_memory(gradient: Tensor) -> Tensor:
    """torch may only note that a gradient is all zeros, as for `sgn`, or that it is negated."""
    if gradient._is_zerotensor():
        return torch.zeros(gradient.shape, dtype=torch.float32, device="cpu")
    return gradient.resolve_neg().contiguous()


def _joined(copies: Tensor, like: Tensor) -> Tensor:
    if copies.shape == like.shape:
        return copies
    return copies.view(like.shape) if copies.numel() == like.numel() else copies.view(-1, *like.shape).sum(0)


def _launch(
    kernel: int,
    bounds: Array,
    program: Program,
    groups: Groups,
    fixed: Sequence[Tensor | None],
    tensors: Sequence[Tensor],
    strides: list[int],
) -> None:
    numbers = array("f", program.numbers)
    words = [*groups.addresses, numbers.buffer_info()[0]]
    words += [0 if each is None else each.data_ptr() for each in fixed]
    words += [index.tensor.data_ptr() for index in program.indices]
    words += map(torch.Tensor.data_ptr, tensors)
    _run(bounds, kernel, np.array(words + strides, np.int64))

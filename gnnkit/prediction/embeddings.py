"""What a network's head reads for each prediction, and the .npy file that holds it."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.core.errors import InputError
from gnnkit.core.files import replacing
from gnnkit.data.schema import Level
from gnnkit.graph import Graph
from gnnkit.models.heads import Head
from gnnkit.models.network import Network

DTYPE = np.dtype("<f4")


def outputs_and_embeddings(network: Network, g: Graph, level: Level) -> tuple[Tensor, Tensor]:
    """Without one of gnnkit's heads, the last weighted module with an input wider than the outputs is one."""
    heads = [each for each in network.modules() if isinstance(each, Head) and each.level == level]
    weighted = [each for each in network.modules() if list(each.parameters(recurse=False))]
    calls: list[tuple[nn.Module, Tensor]] = []

    def note(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        tensors = [each for each in (*args, *kwargs.values()) if isinstance(each, Tensor)]
        calls.extend((module, each) for each in tensors[:1] if each.dim() == 2 and each.is_floating_point())

    with ExitStack() as hooks:
        for module in heads or weighted:
            hooks.enter_context(module.register_forward_pre_hook(note, with_kwargs=True))
        outputs = network(g).levels[level]
    read = dict(calls)  # of a head that is called again, the last call counts
    if heads and read:
        return outputs, torch.cat([_as_head_reads(head, g, read[head]) for head in heads if head in read], 1)
    # PyG's GIN ends in a map from the outputs' width to itself.
    for last in ([h for _, h in calls if h.shape[1] > outputs.shape[1]] or [h for _, h in calls])[-1:]:
        if len(last) == len(outputs):
            return outputs, last
        if level == "graph" and len(last) == g.num_nodes:
            return outputs, ops.pool(g, last, "mean")
    raise InputError(
        f"--embeddings: this model has no head, and no last layer that reads a row for each {level}"
    )


def _as_head_reads(head: Head, g: Graph, h: Tensor) -> Tensor:
    if head.level == "edge":
        return torch.cat([ops.gather_src(g, h), ops.gather_dst(g, h)], 1)
    return ops.pool(g, h, head.readout) if head.level == "graph" else h


@contextmanager
def embeddings_file(path: Path) -> Iterator[Callable[[bytes], None]]:
    """Takes one row at a time, so that memory does not grow. An empty one becomes NaN."""
    rows = size = 0

    def add(row: bytes) -> None:
        nonlocal rows, size
        if row and not size:  # only now is the width of the empty rows before it known
            size = len(row)
            body.write(_missing(size) * rows)
        body.write(row or _missing(size))
        rows += 1

    with replacing(path) as temporary, tempfile.TemporaryFile(dir=temporary.parent) as body:
        yield add
        header = {"descr": DTYPE.str, "fortran_order": False, "shape": (rows, size // DTYPE.itemsize)}
        body.seek(0)
        with temporary.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            shutil.copyfileobj(body, file)


def _missing(size: int) -> bytes:
    return np.full(size // DTYPE.itemsize, np.nan, DTYPE).tobytes()

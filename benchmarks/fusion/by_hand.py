"""Times each hand-written CPU kernel along edges against the one generated from its reference.

    python -m benchmarks.fusion.by_hand

It takes four calls, forward and backward, on a first batch of ZINC and of CLUSTER, 96 wide, on one thread.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import median

import torch
from torch import Tensor

import gnnkit
from gnnkit import ops
from gnnkit.batching.parts import Parts
from gnnkit.cli.views.output import show, table
from gnnkit.core.allocator import keep_freed_memory
from gnnkit.experiment.plan import plan_runs
from gnnkit.graph import Graph
from gnnkit.ops.lazy.mode import call_fused

WIDTH, ROUNDS = 96, 7
BATCHES = {"zinc": 128, "cluster": 16}
# Of the graph, two node terms, an edge term, node scores for 8 heads, and a weight.
OPERATIONS: dict[str, Callable[..., Tensor]] = {
    "propagate": lambda g, a, b, e, s, w: ops.propagate(g, a),
    "aggregate, max": lambda g, a, b, e, s, w: ops.aggregate(g, a, ["max"]),
    "aggregate, PNA's four": lambda g, a, b, e, s, w: ops.aggregate(g, a, ["mean", "max", "min", "std"]),
    "attend": lambda g, a, b, e, s, w: ops.attend(g, a, s, -s),
    "gated_mean": lambda g, a, b, e, s, w: ops.gated_mean(g, a, a, b, e)[0],
    "map_ends": lambda g, a, b, e, s, w: ops.map_ends(g, a, b, w, w[0]),
    "rectified_sum": lambda g, a, b, e, s, w: ops.rectified_sum(g, a, e),
}


def seconds(operation: Callable[..., Tensor], g: Graph, inputs: list[Tensor], *, generated: bool) -> float:
    g = replace(g, backend="torch" if generated else "auto")  # a new graph, with nothing derived yet
    call, started = partial(operation, g, *inputs), time.process_time()
    for _ in range(4):
        out = call_fused("kernels", g, call) if generated else call()
        torch.autograd.grad(out, inputs, out.detach(), allow_unused=True)
    return time.process_time() - started


def ratios(name: str) -> list[float]:
    dataset = gnnkit.load_dataset(name)
    spec = plan_runs("gcn", dataset, settings={"train.batch_size": BATCHES[name]})[0]
    g = next(Parts(dataset, spec, torch.device("cpu")).for_scoring("val").epoch()).graph
    shapes = [(g.num_nodes, WIDTH)] * 2 + [(g.num_edges, WIDTH), (g.num_nodes, 8), (WIDTH, WIDTH)]
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    timers = (partial(seconds, operation, g, inputs) for operation in OPERATIONS.values())
    return [median(each(generated=True) / each(generated=False) for _ in range(ROUNDS)) for each in timers]


def main() -> None:
    keep_freed_memory()
    torch.set_num_threads(1)
    rows = table("generated / hand-written time", *BATCHES)
    for name, *figures in zip(OPERATIONS, *map(ratios, BATCHES), strict=True):
        rows.add_row(name, *(f"{each:.2f}" for each in figures))
    show(rows)


if __name__ == "__main__":
    main()

"""What fusion makes of a user's code, and what each call that it leaves to torch costs."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from gnnkit.batching.batch import Batch
from gnnkit.core.seeds import stream
from gnnkit.datasets.synthetic.probe import connected
from gnnkit.diagnostics.check.subject import Subject
from gnnkit.ops.lazy.account import Account, accounting
from gnnkit.plugins.blame import Blame, at_place
from gnnkit.plugins.cells import Place
from gnnkit.training.engines.eager import EagerEngine, make_engine
from gnnkit.training.engines.fusing import why_unfused

_GRAPHS, _NODES, _STEPS = 16, 60, 2
_COUNTED = {
    "kernels": ("generated kernel", "generated kernels"),
    "moved maps": ("linear map moved to the nodes", "linear maps moved to the nodes"),
    "edge products": ("linear map left on the edges", "linear maps left on the edges"),
}
_INSTEAD = {
    "gt lt ge le eq ne": "Use relu, clamp, abs or maximum, or compare on the nodes",
    "cosine_similarity": "Normalise on the nodes, and write (a * b).sum(-1)",
    "softmax log_softmax": "For a softmax over each node's edges, use ops.edge_softmax",
    "pow": "Write a whole power as a product, and another as (p * x.log()).exp()",
    "batch_norm ops.batch_norm": "It needs all edges at once: normalise before the gather or after the sum",
    "matmul bmm einsum": "Write a product of two edge tensors as (a * b).sum(-1)",
    "linear ops.linear": "Give it one row for each edge, or apply it on the nodes",
    "setitem": "Build a new tensor with torch.where or torch.cat",
    "sum mean max min amax amin": "Reduce with ops.aggregate, or sum within the row",
}
_ELSE = "Apply it on the nodes, before the gather or after the aggregation, or use the calls that are fused"


def describe(subject: Subject) -> Iterator[tuple[str, str]]:
    """Names and details: first of the whole, then of each fall-back from the costliest."""
    batch = subject.examples
    if not (subject.schema.links or subject.is_tied_to_one_graph):
        batch = subject.batch([connected(_NODES, stream(0, "fusion", index)) for index in range(_GRAPHS)])
    # The subject has been fitted, and gradients near 0 are mostly rounding.
    model = replace(subject.model, network=subject.model.new_network())
    if why := why_unfused("kernels", model, subject.train, batch):
        yield "fusion", f"it would train without fusion, since {why}"
        return
    account, seconds = _timed_steps(make_engine(model.twin("kernels"), subject.train), batch)
    blame, costs = Blame(*subject.plugins), defaultdict[tuple[str, Place], float](float)
    for (name, stack), spent in account.seconds.items():
        if place := blame.innermost(stack):  # else it is the stack's own work on an edge state
            costs[name, place] += spent
    counts = ((account.done[key] // _STEPS, names) for key, names in _COUNTED.items())
    done = ", ".join(f"{count} {names[count > 1]}" for count, names in counts if count)
    rest = "" if costs else "; nothing falls back"
    yield "fusion", f"a step has {done}{rest}" if done else "it gathers no rows that a kernel could fuse"
    for (name, place), spent in sorted(costs.items(), key=lambda each: -each[1]):
        instead = next((text for names, text in _INSTEAD.items() if name in names.split()), _ELSE)
        said = f"{name} is left to torch, and takes {spent / seconds:.0%} of the step. {instead}"
        yield "fall-back", str(at_place(said, place))


def _timed_steps(engine: EagerEngine, batch: Batch) -> tuple[Account, float]:
    engine.start_epoch(0)
    engine.step(batch)  # which compiles
    with accounting() as account:
        started = time.process_time()
        for _ in range(_STEPS):
            engine.step(batch)
        return account, time.process_time() - started

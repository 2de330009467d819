"""The faults that `check` looks for. Each function says whether the model is sound, and what it saw."""

import re
from dataclasses import dataclass

import numpy as np
import torch

from gnnkit.core.seeds import stream
from gnnkit.datasets.synthetic.probe import TRAINING_EXAMPLES, connected, example, renumbered, undirected
from gnnkit.diagnostics.check.subject import TOLERANCE, Seen, Subject
from gnnkit.training.checkpoint import snapshot

Finding = tuple[bool, str]

_RATE = 3e-3
_LEAST_STEPS, _MOST_STEPS = 20, 400
_GRAPHS = 6


@dataclass(frozen=True)
class Fit:
    steps: int
    accuracy: float
    finite: bool
    moved: set[str]  # the parameters that ever had a gradient other than zero


def fit(subject: Subject) -> Fit:
    """Train on one batch. This comes first, since a gate that starts at zero would hide a fault behind it."""
    learned = [each for each in subject.network.parameters() if each.requires_grad]
    optimiser = torch.optim.Adam(learned, _RATE, fused=True) if learned else None
    initial, moved, best = snapshot(subject.network.state_dict()), set[str](), 0.0
    for step in range(1, _MOST_STEPS + 1):
        loss, accuracy = subject.learn_from(subject.examples)
        moved |= {name for name, each in subject.gradients().items() if name not in moved and each.any()}
        if not loss.isfinite():
            subject.network.load_state_dict(initial)
            return Fit(step, best, False, moved)
        best = max(best, accuracy)
        if optimiser is None or (best == 100 and step >= _LEAST_STEPS):
            break
        optimiser.step()
    return Fit(step, best, True, moved)


def overfits(fitted: Fit) -> Finding:
    if not fitted.finite:
        return False, f"the loss turned NaN or infinite at step {fitted.steps}"
    examples = f"{TRAINING_EXAMPLES} examples with arbitrary classes"
    if fitted.accuracy == 100:
        return True, f"it learned {examples} within {fitted.steps} steps"
    return False, (
        f"at best {fitted.accuracy:.0f}% of {examples} were right in {fitted.steps} steps; "
        "the layer may be wiping out its input, or saturating"
    )


def uses_its_parameters(subject: Subject, fitted: Fit) -> Finding:
    """One that is idle only in some layers is no fault: no head reads the last layer's edge states."""

    def in_any_layer(name: str) -> str:
        return re.sub(r"^((?:model\.(?:inner\.)?)?\w+)\.\d+\.", r"\1.*.", name)

    learned = {name: each for name, each in subject.network.named_parameters() if each.requires_grad}
    idle = [name for name in learned if name not in fitted.moved]
    unused = sorted(set(map(in_any_layer, idle)) - set(map(in_any_layer, fitted.moved)))
    if unused:
        return False, f"no gradient reaches {', '.join(unused)}, yet they count towards the budget"
    count, total = (sum(learned[name].numel() for name in names) for names in (idle, learned))
    if count:
        return True, f"all are used, though {count:,} of {total:,} only in some of the layers"
    return True, f"a gradient reaches every tensor of the {total:,} parameters"


def repeats(subject: Subject) -> Finding:
    def first_step() -> list[torch.Tensor]:
        again = Subject(subject.spec, subject.dataset, subject.plugins)
        return [again.learn_from(again.examples)[0], *again.gradients().values()]

    def same(ours: list[torch.Tensor], theirs: list[torch.Tensor]) -> bool:
        pairs = zip(ours, theirs, strict=False)
        return len(ours) == len(theirs) and all(torch.equal(a.nan_to_num(), b.nan_to_num()) for a, b in pairs)

    if not same(subject.see(subject.examples).tensors, subject.see(subject.examples).tensors):
        return (
            False,
            "the same batch gave two outputs in eval mode; does a dropout lack training=self.training?",
        )
    if not same(first_step(), first_step()):
        return False, "one seed gave two different first steps; draw from torch, not from NumPy or `random`"
    return True, "equal bits from the same batch in eval mode, and from the same seed in training"


def ignores_node_order(subject: Subject) -> Finding:
    graphs = [example(index) for index in range(_GRAPHS)]
    orders = [stream(0, "order", index).permutation(each.num_nodes) for index, each in enumerate(graphs)]
    starts = np.cumsum([0, *(each.num_nodes for each in graphs)])
    rows = np.concatenate([start + order for start, order in zip(starts, orders, strict=False)])
    before, after = subject.see(graphs), subject.see(list(map(renumbered, graphs, orders)))
    gap = Seen(before.output, [each[rows] for each in before.states]).gap(after)
    if gap <= TOLERANCE:
        return True, f"renumbering the nodes moves the output by {gap:.0e}"
    return False, f"renumbering the nodes moves the output by {gap:.2g} of its size, so it reads their order"


def keeps_graphs_apart(subject: Subject) -> Finding:
    graphs = [example(index) for index in range(_GRAPHS)]
    alone = [subject.see([each]).tensors for each in graphs]
    output, *states = (torch.cat(each) for each in zip(*alone, strict=True))
    gap = Seen(output, states).gap(subject.see(graphs))
    if gap <= TOLERANCE:
        return True, f"the other graphs of a batch move the output by {gap:.0e}"
    return False, (
        f"the other graphs of a batch move the output by {gap:.2g} of its size; "
        "a mean, softmax or norm over all nodes must go by graph, as ops.pool does"
    )


def survives_isolated_nodes(subject: Subject) -> Finding:
    random = stream(0, "isolated")
    batches = {"a graph with isolated nodes": subject.examples}
    if len(subject.dataset) > 1:
        batches = {
            "a graph with isolated nodes": subject.batch([connected(6, random, lone=2), example(0)]),
            "a graph of one node": subject.batch([example(0), undirected(1, [], random)]),
            "a batch with no edges": subject.batch([undirected(size, [], random) for size in (3, 2)]),
        }
    for name, batch in batches.items():
        if not (subject.see(batch).finite and subject.learn_from(batch)[0].isfinite()):
            return False, f"the output is NaN or infinite on {name}; is something divided by a degree of 0?"
        if not all(each.isfinite().all() for each in subject.gradients().values()):
            return False, f"a gradient is NaN or infinite on {name}; is a root or a norm taken at 0?"
    return True, f"outputs and gradients are finite on {', '.join(batches)}"

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor

from gnnkit.batching.batch import BatchSource
from gnnkit.core.errors import no_effect
from gnnkit.core.progress import log, track
from gnnkit.core.spec import Natural, Positive
from gnnkit.data.records import Array
from gnnkit.graph import Graph
from gnnkit.models.fitting.linear_svm import Machine, fit_machine, row_errors
from gnnkit.models.fitting.stored_sizes import take_stored_sizes
from gnnkit.models.fitting.subtree_counts import Coloured, colour_rounds
from gnnkit.models.network import Blueprint, Network, Output


class WLKernel(Network):
    """The Weisfeiler-Lehman subtree kernel (Shervashidze et al. 2011).

    A linear SVM on each graph's normalised colour counts over rounds 0..h. Validation chooses h among
    `rounds` and the SVM's C among `costs`; a tie goes to the smaller.
    """

    chosen_rounds: Tensor
    colours: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(
        self,
        plan: Blueprint,
        *,
        rounds: Annotated[tuple[Natural, ...], Meta(min_length=1)] = (0, 1, 2, 3, 4, 5),
        costs: Annotated[tuple[Positive, ...], Meta(min_length=1)] = (0.1, 1, 10, 100, 1000),
    ) -> None:
        super().__init__()
        self.rounds, self.costs = sorted(set(rounds)), sorted(set(costs))
        levels = ("node", "graph", "edge") if plan.settings.edge_features else ("node", "graph")
        self.inputs = [f for f in plan.schema.fields if f.role == "input" and f.level in levels]
        self.categories = [field for field in self.inputs if field.vocabulary]
        if plan.settings.edge_features and not any(field.level == "edge" for field in self.categories):
            raise no_effect("model.edge_features", ": wl-kernel reads only categories")
        (target,) = plan.schema.targets
        self.classes = [len(names) for names in target.vocabulary or [()] * target.width]
        self.scaling = plan.statistics.targets.get("graph")
        self.register_buffer("chosen_rounds", torch.tensor(0))
        self.register_buffer("colours", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("weight", torch.zeros(0, plan.outputs["graph"]))
        self.register_buffer("bias", torch.zeros(plan.outputs["graph"]))
        self.register_load_state_dict_pre_hook(take_stored_sizes)

    def prepare(self, train: BatchSource, val: BatchSource, seed: int) -> None:
        for field in self.inputs:
            if not field.vocabulary:
                log.warning(
                    "wl-kernel reads only categories, so not the %s input %r", field.level, field.name
                )
        _, rounds, cost, colours, machines = min(self._candidates(train, val), key=lambda each: each[0])
        log.info("Validation chose %d rounds and C = %g", rounds, cost)
        self.chosen_rounds.fill_(rounds)
        self.colours = torch.from_numpy(colours).to(self.colours)
        self.weight = torch.from_numpy(np.hstack([each.weight for each in machines])).to(self.weight)
        self.bias = torch.from_numpy(np.hstack([each.bias for each in machines])).to(self.bias)

    def _candidates(
        self, train: BatchSource, val: BatchSource
    ) -> Iterator[tuple[float, int, float, Array, list[Machine]]]:
        """The validation error of each pair of settings, the pair, and what it fitted."""
        (taught, answers), (held_out, truths) = self._read(train), self._read(val)
        with track("wl-kernel: fits", len(self.rounds) * len(self.costs)) as progress:
            for rounds in self.rounds:
                colours = np.unique(taught.colours[: rounds + 1])
                features, held_features = taught.features(rounds, colours), held_out.features(rounds, colours)
                for cost in self.costs:
                    machines = [
                        fit_machine(features, column, classes, cost)
                        for column, classes in zip(answers.T, self.classes, strict=True)
                    ]
                    errors = [
                        row_errors(machine.outputs(held_features), column, classes)
                        for machine, column, classes in zip(machines, truths.T, self.classes, strict=True)
                    ]
                    yield float(np.concatenate(errors).sum()), rounds, cost, colours, machines
                    progress.advance()

    def _read(self, batches: BatchSource) -> tuple[Coloured, Array]:
        """A whole split's colours, and its targets on the scale that a network predicts."""
        colours, sizes, targets = [], [], []
        for batch in batches.epoch():
            colours.append(colour_rounds(batch.graph, self.categories, self.rounds[-1]))
            sizes.append(batch.graph.node_counts.cpu().numpy())
            targets.append(batch.targets["graph"].cpu().numpy())
        values = np.vstack(targets)
        if self.scaling:
            values = (values - self.scaling.offset) / self.scaling.scale
        return Coloured(np.hstack(colours), np.hstack(sizes)), values

    def forward(self, g: Graph) -> Output:
        rounds = int(self.chosen_rounds)
        coloured = Coloured(colour_rounds(g, self.categories, rounds), g.node_counts.cpu().numpy())
        outputs = coloured.features(rounds, self.colours.cpu().numpy()) @ self.weight.cpu().numpy()
        return Output({"graph": torch.from_numpy(outputs).to(self.bias) + self.bias})

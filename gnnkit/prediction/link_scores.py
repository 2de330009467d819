"""An ensemble on links: the scores of given pairs, or each node's best new partners."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import torch

from gnnkit.batching.links import laid_out, pairs_at_once
from gnnkit.batching.parts import Parts
from gnnkit.core.errors import InputError
from gnnkit.data.cells import identifier
from gnnkit.data.dataset import Dataset
from gnnkit.data.links import link_keys
from gnnkit.data.records import PARTS, Array, Part
from gnnkit.datasets.user.tables.table import Table
from gnnkit.experiment.own_data import spec_for
from gnnkit.prediction.ensemble import Ensemble, Row
from gnnkit.training.runtime import repeatable

_NOT_FINITE = "the score is not finite"


class LinkScorer:
    """Scores pairs in a link dataset's training graph. Each row ends in `headings`, and then a note."""

    def __init__(self, ensemble: Ensemble, dataset: Dataset) -> None:
        self.ensemble, self.dataset = ensemble, dataset
        # A run whose kernels were refused is loaded on the reference, which then serves them all.
        header = max((each.header for each in ensemble.models), key=lambda h: h.spec.settings.train.backend)
        parts = Parts(
            dataset, spec_for(dataset, header.spec), ensemble.device, header.statistics, ensemble.plugins
        )
        self.graph, self.split = parts.link_graph, parts.split
        ids = dataset.graph(0).node.get("id", range(self.graph.num_nodes))
        self.names = [str(name) for name in ids]
        self.numbers = {name: number for number, name in enumerate(self.names)}
        self._known = {key: part for part in PARTS for key in link_keys(self.split[part]).tolist()}
        self.headings = ["score", *["spread"] * (len(ensemble.models) > 1), "known"]

    def given(self, table: Table) -> Iterator[Row]:
        """The table's rows, in order. One that names no pair of the graph keeps its place."""
        rows = table.rows()
        while some := list(islice(rows, pairs_at_once(self.graph))):
            ends = [[identifier(row.cells[at]) for at in table.keys] for row in some]
            faults = [row.fault or self._fault(*pair) for row, pair in zip(some, ends, strict=True)]
            sound = [
                [self.numbers[end] for end in pair] for pair, f in zip(ends, faults, strict=True) if not f
            ]
            scored = self._cells(np.array(sound, np.int64).reshape(-1, 2))
            for row, fault in zip(some, faults, strict=True):
                yield [
                    *row.cells[: table.width],
                    *([*[None] * len(self.headings), fault] if fault else next(scored)),
                ]

    def stored(self, part: Part, *, with_targets: bool) -> Iterator[Row]:
        """A part's links, and its negatives."""
        pairs, targets = laid_out(
            self.split[part], self.split.negatives.get(part, np.empty((0, 2), np.int64))
        )
        for (src, dst), target, cells in zip(
            pairs.tolist(), targets.tolist(), self._cells(pairs), strict=True
        ):
            yield [self.names[src], self.names[dst], *[str(target)] * with_targets, *cells]

    def numbers_of(self, names: Sequence[str | int]) -> Array:
        """With no names, every node."""
        ids = [identifier(str(name)) for name in names]
        for name in ids:
            if name not in self.numbers:
                raise InputError(f"--candidates-for: {self._lacks(name)}")
        return np.array([self.numbers[name] for name in ids] or range(len(self.names)))

    def best(self, nodes: Array, top: int) -> Iterator[Row]:
        """Among the nodes that each has no known link with. A tie goes to the earlier node."""
        every, known = np.arange(len(self.names)), np.array(list(self._known))
        at_once = pairs_at_once(self.graph) // len(every)
        for some in np.split(nodes, range(at_once, len(nodes), at_once)):
            pairs = np.stack(np.broadcast_arrays(some[:, None], every), axis=-1)
            keys = link_keys(pairs)
            is_new = (keys >= 0) & ~np.isin(keys, known)
            by_node = np.split(self._scores(pairs[is_new]), is_new.sum(1).cumsum()[:-1])
            for node, new, scores in zip(some.tolist(), is_new, by_node, strict=True):
                order = np.argsort(-scores.mean(1), kind="stable")[:top]
                for rank, (other, own) in enumerate(zip(every[new][order], scores[order], strict=True), 1):
                    *cells, note = self._summed_up(own)
                    yield [self.names[node], self.names[other], str(rank), *cells, note]

    def _fault(self, one: str, other: str) -> str:
        missing = [self._lacks(name) for name in (one, other) if name not in self.numbers]
        return missing[0] if missing else "a link joins two different nodes" * (one == other)

    def _lacks(self, name: str) -> str:
        return f"{self.dataset.name} has no node {name!r}"

    def _cells(self, pairs: Array) -> Iterator[Row]:
        for key, scores in zip(link_keys(pairs).tolist(), self._scores(pairs), strict=True):
            *cells, note = self._summed_up(scores)
            yield [*cells, self._known.get(key), note]

    def _summed_up(self, scores: Array) -> Row:
        """The runs' mean, their deviation if they are several, and a note."""
        if not np.isfinite(scores).all():
            return [*[None] * min(len(scores), 2), _NOT_FINITE]
        return [float(scores.mean()), *([float(scores.std(ddof=1))] if len(scores) > 1 else []), ""]

    def _scores(self, pairs: Array) -> Array:
        """[pairs, runs]."""
        ensemble, size, pieces = self.ensemble, pairs_at_once(self.graph), []
        with repeatable(ensemble.device, ensemble.threads), torch.no_grad():
            for start in range(0, len(pairs), size):
                asked = torch.as_tensor(np.sort(pairs[start : start + size]), device=ensemble.device)
                g = replace(self.graph, pairs=asked)
                pieces.append(torch.cat([each.network(g).levels["link"] for each in ensemble.models], dim=1))
        return torch.cat(pieces).double().cpu().numpy() if pieces else np.empty((0, len(ensemble.models)))

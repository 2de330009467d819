"""The loss and the predictions for pairs of nodes, from one score for each."""

import torch
from torch import Tensor
from torch.nn import functional

from gnnkit.data.records import Array
from gnnkit.data.schema import LINK_TARGET
from gnnkit.tasks.losses import Loss
from gnnkit.tasks.metrics import Metric, find_metric
from gnnkit.tasks.objectives import Classes

_CERTAIN = 40.0  # a logit from which the probability is 1 in float64
_USUAL_HITS = (1, 3, 10, 20, 50, 100)


class Links(Classes):
    """The score is the logit of the class "link", against 0."""

    def __init__(self, loss: Loss, metric: Metric) -> None:
        super().__init__(LINK_TARGET, loss)
        self.outputs, self.metric = 1, metric

    def losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        return super().losses(functional.pad(logits, (1, 0)), labels)

    def predictions(self, logits: Tensor) -> list[Array]:
        # The other class's probability would reach 0 at 745, and then large counts of neighbours would tie.
        inside = logits.double().clamp(-_CERTAIN, _CERTAIN)
        return super().predictions(functional.pad(inside + torch.asinh(logits - inside), (1, 0)))

    def scored(self, logits: Tensor, labels: Tensor) -> list[tuple[Array, Array]]:
        return [self._arguments(self.metric, logits, labels)]

    def usual_scores(self, logits: Tensor, labels: Tensor) -> dict[str, float]:
        """Without the Hits@K that no link could miss."""
        negatives = _ranked(logits, labels)[1].shape[-1]
        names = ["mrr", *(f"hits@{k}" for k in _USUAL_HITS if k <= negatives), "roc-auc", "average-precision"]
        return {m.name: m.compute(*self._arguments(m, logits, labels)) for m in map(find_metric, names)}

    def _arguments(self, metric: Metric, logits: Tensor, labels: Tensor) -> tuple[Array, Array]:
        return _ranked(logits, labels) if metric.for_links else super().scored(logits, labels)[0]


def _ranked(logits: Tensor, labels: Tensor) -> tuple[Array, Array]:
    """The scores of the links and of the negatives, from rows in the order of `batching.links.laid_out`."""
    scores, is_link = logits[:, 0].double().cpu().numpy(), labels[:, 0].cpu().numpy() == 1
    links, negatives = scores[is_link], scores[~is_link]
    return links, negatives if is_link[: len(links)].all() else negatives.reshape(len(links), -1)

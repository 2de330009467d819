import torch
from torch import Tensor, nn

from gnnkit import ops
from gnnkit.core.spec import Fraction, NonNegative, Positive
from gnnkit.graph import Graph
from gnnkit.models.context import ModelContext
from gnnkit.models.headed import Headed
from gnnkit.models.network import Output
from gnnkit.nn import Dropout, Linear, Tail
from gnnkit.nn.adjacency import smoothing
from gnnkit.ops.reference import ACTIVATIONS


class GCNII(Headed):
    """A GCN that can be deep (Chen et al. 2020). With h0 = ReLU(Lin(x)), layer l = 1, 2, ... computes

        s = (1 - alpha) P h + alpha h0,   h <- ReLU((1 - b) s + b s W_l),   b = log(1 + lambda / l)

    `extra_decay` is a weight decay on the W alone, on top of the optimiser's.
    """

    accepts_padding = True

    def __init__(
        self,
        plan: ModelContext,
        *,
        alpha: Fraction = 0.1,
        lambda_: Positive = 0.5,
        extra_decay: NonNegative = 0.0,
    ) -> None:
        super().__init__(plan)
        width, bound = plan.width, plan.width**-0.5
        self.alpha, self.lambda_, self.extra_decay = alpha, lambda_, extra_decay
        self.start, self.activation = Linear(self.d_node, width), plan.settings.activation
        self.dropout = Dropout(plan.dropout)
        self.weights = nn.Parameter(torch.empty(plan.layers, width, width).uniform_(-bound, bound))
        self.tails = nn.ModuleList(Tail(plan.context(width, width)) for _ in range(plan.layers))
        self.add_heads(plan, width)

    def forward(self, g: Graph) -> Output:
        first = ACTIVATIONS[self.activation](self.start(self.encode(g)[0]))
        h, kept, smooth = self.dropout(first), self.alpha * first, g.derived(smoothing, first.dtype)
        for weight, tail in zip(self.mixed_weights().unbind(), self.tails, strict=True):
            s = kept.add(smooth(h), alpha=1 - self.alpha)
            h = tail(g, ops.linear(s, weight.T, backend=g.backend))
        if self.extra_decay and self.training:
            self.add_loss("decay", self.extra_decay / 2 * self.weights.square().sum())
        return self.predict(g, h)

    def mixed_weights(self) -> Tensor:
        """(1 - b) I + b W_l, for each layer."""
        layers, width, _ = self.weights.shape
        depths = torch.arange(1, layers + 1, dtype=self.weights.dtype, device=self.weights.device)
        identity = torch.eye(width, dtype=depths.dtype, device=depths.device)
        return identity.lerp(self.weights, (self.lambda_ / depths).log1p()[:, None, None])

    def first_layer(self) -> nn.Module:
        return self.start

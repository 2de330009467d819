import math

import torch
from torch import nn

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
        for depth, (weight, tail) in enumerate(zip(self.weights.unbind(), self.tails, strict=True), 1):
            s, b = kept.add(smooth(h), alpha=1 - self.alpha), math.log1p(self.lambda_ / depth)
            h = tail(g, torch.addmm(s, s, weight, beta=1 - b, alpha=b))
        if self.extra_decay and self.training:
            self.add_loss("decay", self.extra_decay / 2 * self.weights.square().sum())
        return self.predict(g, h)

    def first_layer(self) -> nn.Module:
        return self.start

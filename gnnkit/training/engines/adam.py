"""Adam and AdamW on torch's own fused update.

`torch.optim.Optimizer` imports the compiler, which takes a third of the time to the first step.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.adamw import adamw

from gnnkit.core.spec import OptimSettings

_EPSILON = 1e-8


class Adam:
    def __init__(self, parameters: Sequence[Tensor], decayed: set[Tensor], settings: OptimSettings) -> None:
        self.settings = settings
        self.rate: float | Tensor = settings.lr
        self.state: dict[Tensor, dict[str, Tensor]] = {}
        self._groups = [
            ([each for each in parameters if each in decayed], settings.weight_decay),
            ([each for each in parameters if each not in decayed], 0.0),
        ]

    def state_of(self, parameter: Tensor) -> dict[str, Tensor]:
        if parameter not in self.state:
            self.state[parameter] = {
                "step": torch.zeros((), dtype=torch.float32, device=parameter.device),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
        return self.state[parameter]

    @torch.no_grad()
    def step(self) -> None:
        """Move the parameters that have gradients, and drop those gradients."""
        update, (beta1, beta2) = {"adam": adam, "adamw": adamw}[self.settings.name], self.settings.betas
        for group, decay in self._groups:
            moved = [each for each in group if each.grad is not None]
            states = [self.state_of(each) for each in moved]
            steps, means, squares = (
                [each[key] for each in states] for key in ("step", "exp_avg", "exp_avg_sq")
            )
            gradients = [each.grad for each in moved if each.grad is not None]
            update(
                moved, gradients, means, squares, [], steps, fused=True, amsgrad=False,
                beta1=beta1, beta2=beta2, lr=self.rate, weight_decay=decay, eps=_EPSILON, maximize=False,
            )  # fmt: skip
            for each in moved:
                each.grad = None

"""Whole training steps of the published models through the kernels."""

import copy

import pytest
import torch

from gnnkit.nn.modules import use_backend
from tests.graphs import on_backend
from tests.models.toys import padded
from tests.ops.triton.cases import MODELS, moved, small_model
from tests.ops.triton.compared.agreement import DEVICE, INTERPRETED, SIDES, assert_close


def step(network, task, g, targets, backend, device, dtype):
    """The loss and the gradients of a step, and the weights and running statistics after it."""
    network, task = copy.deepcopy(network).to(device, dtype), copy.deepcopy(task).to(device)
    use_backend(network.train(), backend)
    levels = network(moved(on_backend(g, backend), device, dtype)).levels
    real = {level: values[: len(targets[level])] for level, values in levels.items()}
    loss = task.loss(real, moved(dict(targets), device, dtype))
    loss.backward()
    grads = {name: each.grad for name, each in network.named_parameters() if each.grad is not None}
    with torch.no_grad():
        for name, grad in grads.items():
            network.get_parameter(name).sub_(0.1 * grad)
    return {"loss": loss.detach(), "grads": grads, "state": dict(network.state_dict())}


@pytest.mark.parametrize("pad", [False, True], ids=["plain", "padded"])
@pytest.mark.parametrize("name", MODELS)
def test_a_step_equals_the_unpadded_reference(name, pad):
    network, task, batch = small_model(name)
    ours = step(network, task, padded(batch.graph) if pad else batch.graph, batch.targets, *SIDES[0])
    theirs = step(network, task, batch.graph, batch.targets, *SIDES[1])
    first_layer = [grad for key, grad in theirs["grads"].items() if key.startswith("blocks.0.")]
    assert max(grad.abs().max() for grad in first_layer) > 1e-2
    assert_close(ours, theirs)


if not INTERPRETED:

    @pytest.mark.parametrize("name", MODELS)
    def test_a_step_repeats_bit_for_bit(name):
        network, task, batch = small_model(name)
        first, second = (
            step(network, task, batch.graph, batch.targets, "auto", DEVICE, torch.float32) for _ in "12"
        )
        torch.testing.assert_close(first, second, rtol=0, atol=0)

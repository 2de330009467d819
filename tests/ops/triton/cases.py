"""Inputs that the interpreted and the compiled tests share."""

import dataclasses

import torch

from tests.models.toys import built, shaken, toy

MODELS = ["pna", "gatedgcn-e", "gcn", "gat", "gin", "graphsage"]


def moved(value, device, dtype=torch.float32):
    """A tensor, or a graph with all that it holds, on another device and with floats of this precision."""
    if torch.is_tensor(value):
        return value.to(device, dtype if value.is_floating_point() else None)
    if isinstance(value, dict):
        return {name: moved(each, device, dtype) for name, each in value.items()}
    if dataclasses.is_dataclass(value):
        names = [each.name for each in dataclasses.fields(value)]
        return dataclasses.replace(
            value, **moved({name: getattr(value, name) for name in names}, device, dtype)
        )
    return value


def small_model(name, settings=None):
    """Two layers of a published model, and a batch of three graphs."""
    model = built(name, toy(sizes=(5, 1, 6, 3, 3, 3, 3)), {"model.layers": 2} | (settings or {}))
    return shaken(model.network), model.task, next(model.train.epoch())

"""Every setting that a model accepts changes what it computes or learns."""

import inspect
import typing

import msgspec
import pytest
import torch

from gnnkit.core.errors import InputError
from gnnkit.core.spec import ModelSettings
from gnnkit.models.registry import layer_class, network_class
from gnnkit.training.engines.eager import EagerEngine
from tests.models.toys import FORMS, NUMBERS, built, predicted, shaken, suited, toy

# The first value that differs from the recipe's is tried.
OTHER_VALUES = {
    "model.layers": [3, 2],
    "model.width": [80],
    "model.last_width": [80],
    "model.edge_width": [7],
    "model.activation": ["gelu", "elu"],
    "model.readout": ["max"],
    "model.head": ["linear", "mlp"],
    "model.jk": ["sum"],  # a residual ReLU only ever raises a state, so the max is the last
    "model.dropout": [0.3],
    "model.input_dropout": [0.3],
    "model.args.aggregators": [["min"]],
    "model.args.scalers": [["amplification"]],
    "model.args.ratio": [0.5, 0.25],
    "model.args.attention_dropout": [0.3, 0.1],
    "model.args.eigenvectors": [5],
    "data.inputs": [[]],
    "optim.decayed": ["first-layer", "all"],
}
DECAYING = {"optim.weight_decay": 0.5}


def after_training(form, dataset, settings, steps=1):
    model = built(form, dataset, settings)
    engine = EagerEngine(shaken(model.network), model.task, model.spec.settings.optim)
    engine.start_epoch(model.spec.settings.optim.lr)
    batch = next(model.train.epoch())
    torch.manual_seed(0)
    losses = torch.stack([engine.step(batch) for _ in range(steps)])
    return [*losses.tolist(), *predicted(model.network.eval(), batch.graph).flatten().tolist()]


def arguments_of(spec):
    """Those of the constructors, whether or not the recipe names them, with the choices that each offers."""
    for cls in filter(None, [layer_class(spec.model), network_class(spec.model)]):
        hints = typing.get_type_hints(cls.__init__)
        for each in list(inspect.signature(cls).parameters.values())[1:]:
            hint = hints.get(each.name)
            choices = typing.get_args(hint) if typing.get_origin(hint) is typing.Literal else ()
            yield f"model.args.{each.name.removesuffix('_')}", each.default, choices


def other_value(key, value, choices=()):
    if choices or key in OTHER_VALUES:
        return next(each for each in choices or OTHER_VALUES[key] if each != value)
    if isinstance(value, bool):
        return not value
    return value // 2 or value + 1 if isinstance(value, int) else value / 2 or 0.3


@pytest.mark.parametrize("form", FORMS)
def test_a_setting_has_an_effect_or_is_refused(form):
    dataset = suited(form, NUMBERS)
    spec = built(form, dataset).spec
    usual = spec.settings.flat()
    keys = [f"model.{field.name}" for field in msgspec.structs.fields(ModelSettings)]
    keys += ["data.inputs", "data.row_normalise", "optim.decayed"]
    changes = {key: other_value(key, usual[key]) for key in keys if key not in ("model.args", "model.params")}
    changes["data.features"] = [*usual["data.features"], "laplacian:2"]
    for key, default, choices in arguments_of(spec):
        changes[key] = other_value(key, usual.get(key, default), choices)

    plain = after_training(form, dataset, DECAYING)
    assert after_training(form, dataset, DECAYING) == plain
    effective = {}
    for key, value in changes.items():
        try:
            effective[key] = after_training(form, dataset, DECAYING | {key: value}) != plain
        except InputError:
            continue
    assert effective["model.width"]
    assert [key for key in effective if not effective[key]] == []


@pytest.mark.parametrize(
    "change",
    [
        {"optim.name": "adamw"},
        {"optim.lr": 0.1},
        {"optim.betas": [0.1, 0.2]},
        {"optim.weight_decay": 0.1},
        {"optim.clip": 0.01},
        {"train.batch_size": 4},
        {"train.by_size": True},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_setting_of_the_step_has_an_effect(change):
    assert after_training("gcn", toy(), DECAYING | change, 2) != after_training("gcn", toy(), DECAYING, 2)


@pytest.mark.parametrize(
    ("model", "settings", "reason"),
    [
        (
            "gcn",
            {"model.layers": 1, "model.input_map": False, "model.residual": False},
            "as wide as its input",
        ),
        ("gcn", {"model.layers": 1, "model.head": "none", "model.dropout": 0.1}, "gives the logits"),
        ("gcn", {"model.args.encoding_share": 0.5}, "laplacian, walk or your own encoding"),
        ("gcn", {"model.network": "encode-process-decode", "model.layers": 2}, "its own depth"),
        ("gcn", {"data.features": "overlap"}, "gcn does not read"),
        ("rgcn", {"data.features": "Overlap"}, "rgcn does not read"),
        ("graphsnn-gcn", {"data.features": "laplacian:2"}, "needs the derived feature 'overlap'"),
        (
            "graphsnn-gcn",
            {"model.layers": 1, "model.head": "none", "model.args.first_dropout": 0.5},
            "gives the logits",
        ),
        ("chebnet", {"model.terms": 1, "model.lambda_max": 1.5}, "terms is 1"),
        ("gat", {"model.layers": 1, "model.heads": 4}, "one head"),
        ("gin", {"model.depth": 1, "model.inner_norm": False}, "depth is 1"),
        ("pna", {"model.towers": 1, "model.divide_input": "none"}, "one tower"),
        ("gatedgcn", {"model.edge_features": True}, "no effect on gatedgcn"),
        ("gatedgcn-e", {"model.edge_features": False}, "needs model.edge_features"),
        ("diffpool", {"model.network": "stack"}, "cannot be changed for diffpool"),
        ("gcn", {"model.network": "stak"}, "Did you mean 'stack'"),
    ],
)
def test_a_setting_that_others_make_idle_is_refused(model, settings, reason):
    with pytest.raises(InputError, match=reason):
        built(model, toy(NUMBERS), settings)

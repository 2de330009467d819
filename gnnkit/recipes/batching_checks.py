"""Refuses batching settings that cannot work, or would have no effect."""

import importlib.util
from typing import Any

import msgspec

from gnnkit.core.errors import InputError, no_effect
from gnnkit.core.names import choose
from gnnkit.core.settings import parse_size
from gnnkit.core.spec import Settings
from gnnkit.data.dataset import Dataset
from gnnkit.recipes.catalog import ModelEntry
from gnnkit.recipes.checks import sees_numeric_x
from gnnkit.recipes.model_classes import WHOLE
from gnnkit.recipes.sampler_arguments import ARGUMENTS, sampler_arguments

# These average over whichever neighbours they are given, so a uniform sample needs no weights.
_AVERAGING_LAYERS = ("gcn_mean", "graphsage", "gat", "gat_sep", "gatv2")


def checked_batching(
    model: ModelEntry, dataset: Dataset, settings: Settings, changes: dict[str, Any]
) -> tuple[Settings, dict[str, Any]]:
    """With the sampler's arguments spelled out, so that a new default cannot change an old id."""
    _check_whole_graphs(settings, dataset)
    changes = {key: value for key, value in changes.items() if key != "data.max_memory"}
    if settings.train.sampler is None:
        for name in settings.train.sampler_args:
            raise no_effect(f"train.sampler_args.{name}", " without train.sampler")
        return settings, changes

    name = choose(settings.train.sampler, ARGUMENTS, "train.sampler")
    train = msgspec.structs.replace(settings.train, sampler=name)
    arguments, usual = _plain(sampler_arguments(train)), _plain(ARGUMENTS[name]())
    settings = msgspec.structs.replace(settings, train=msgspec.structs.replace(train, sampler_args=arguments))
    if reason := _why_unsuitable(model, dataset, settings):
        cause = f"train.sampler = {name!r} cannot train {model.name} on {dataset.name}: {reason}"
        raise InputError(cause, about="train.sampler")
    if name == "cluster-gcn" and "train.batch_size" in changes:
        raise no_effect("train.batch_size", "; set train.sampler_args.parts_per_batch")
    changes = {key: value for key, value in changes.items() if not key.startswith("train.sampler")}
    changes["train.sampler"] = name
    changes |= {f"train.sampler_args.{key}": each for key, each in arguments.items() if each != usual[key]}
    return settings, changes


def _plain(arguments: msgspec.Struct) -> dict[str, Any]:
    return msgspec.json.decode(msgspec.json.encode(arguments))


def _check_whole_graphs(settings: Settings, dataset: Dataset) -> None:
    train, level = settings.train, dataset.manifest.split_level
    if settings.data.max_memory is not None:
        parse_size(settings.data.max_memory)
        if level != "graph":
            held = f"{dataset.name} is split by {level}s, so it is held whole"
            raise no_effect("data.max_memory", f": {held}; see train.sampler")
    if train.batches_per_epoch and train.sampler:
        raise no_effect("train.batches_per_epoch", ": train.sampler makes the batches")
    if train.batches_per_epoch and train.by_size:
        cause = "train.batches_per_epoch draws graphs of any size, so train.by_size must be false"
        raise InputError(cause, about=("train.batches_per_epoch", "train.by_size"))


def _why_unsuitable(model: ModelEntry, dataset: Dataset, settings: Settings) -> str | None:
    sampler, schema, layers = settings.train.sampler, dataset.schema, settings.model.layers
    levels = {dataset.manifest.split_level, *(field.level for field in schema.targets)}
    layer, numeric_x = model.layer, sees_numeric_x(dataset, settings)
    reasons = {
        f"samplers are for one large graph, and it has {len(dataset):,}": len(dataset) > 1,
        "samplers need targets on nodes, and a split by nodes": levels != {"node"},
        "it has no edges to sample": not dataset.manifest.edges,
        "the model needs the whole graph": model.one_graph or model.network not in ("stack", WHOLE),
        "model.size_norm would use the size of the sample": settings.model.size_norm,
        "model.virtual_node would hear only the sample": settings.model.virtual_node,
        "model.jk needs each layer's state of every node; cluster-gcn has those": settings.model.jk
        and sampler != "cluster-gcn",
    }
    if sampler == "cluster-gcn":
        reasons["it needs METIS: pip install pymetis"] = not importlib.util.find_spec("pymetis")
    elif sampler == "node-wise":
        reasons["it suits gcn, gcn-mean, graphsage and the GATs; cluster-gcn suits any layer"] = (
            layer
            not in (
                "gcn",
                *_AVERAGING_LAYERS,
            )
        )
    else:
        reasons["it estimates GCN's own sum, so it suits only gcn; cluster-gcn suits any layer"] = (
            layer != "gcn"
        )
    reasons["it learns from a numeric node input x"] = sampler == "as-gcn" and not numeric_x
    reasons[f"train.sampler_args.fanouts has more numbers than the {layers} layers"] = (
        len(settings.train.sampler_args.get("fanouts", ())) > layers
    )
    return next((reason for reason, holds in reasons.items() if holds), None)

"""A new model that starts from the weights of a finished run."""

from collections.abc import Callable
from pathlib import Path

import torch
from msgspec.structs import replace

from gnnkit.batching.statistics import Statistics
from gnnkit.core.errors import InputError
from gnnkit.core.ids import short
from gnnkit.core.progress import log
from gnnkit.core.runs import RunFolder
from gnnkit.core.spec import RunSpec
from gnnkit.data.schema import Schema
from gnnkit.models.heads import Head
from gnnkit.models.network import Network
from gnnkit.plugins.finding import Plugins
from gnnkit.training.checkpoint import Tensors, load_checkpoint, tensors_id
from gnnkit.training.model import Model, new_model, schema_difference


def model_from(
    start: Path | None,
    spec: RunSpec,
    schema: Schema,
    statistics: Statistics,
    device: torch.device,
    plugins: Plugins,
) -> Model:
    """`start` is the run whose weights `train.init_from` names. Only its tensors are read, never its code."""
    if start is None:
        raise InputError("setting train.init_from is not given by hand; use `gnnkit train --init-from RUN`")
    header, tensors = load_checkpoint(RunFolder(start).checkpoint_file("best"))
    weights = tensors["weights"]
    if short(tensors_id(weights)) != spec.settings.train.init_from:
        raise InputError("its weights are not those that its result.json names", path=start)
    if difference := schema_difference(header.schema, schema, "input"):
        raise InputError(f"{spec.dataset.name} does not have this run's inputs: {difference}", path=start)

    def build(schema: Schema) -> Model:
        return new_model(spec, schema, _carried_over(header.statistics, statistics), device, plugins)

    model = build(schema)
    if type(model.network).prepare is not Network.prepare:
        raise InputError(f"{spec.model.name} is fitted to its own data first, so it cannot be fine-tuned")
    fresh = model.network.state_dict()
    head = _head(model, build) if schema_difference(header.schema, schema, "target") else set()
    if head:
        log.info("The targets differ from those of %s, so the head is new", start)
    taken = {name: tensor for name, tensor in fresh.items() if name not in head}
    _check_fit(taken, weights, {name.partition(".")[0] for name in head}, start)
    model.network.load_state_dict(fresh | {name: weights[name] for name in taken})
    return model


def _carried_over(old: Statistics, new: Statistics) -> Statistics:
    """The weights were learnt with the old degree scale, and know the old categories too."""
    seen = {
        name: [sorted({*ours, *theirs}) for ours, theirs in zip(columns, old.seen[name], strict=True)]
        for name, columns in new.seen.items()
        if name in old.seen
    }
    return replace(new, mean_log_degree=old.mean_log_degree, seen=new.seen | seen)


def _head(model: Model, build: Callable[[Schema], Model]) -> set[str]:
    """The tensors of gnnkit's heads, and of any other module that grows when there are more targets."""
    schema, ours = model.header.schema, model.network.state_dict()
    doubled = [
        replace(f, shape=(2 * f.width,), vocabulary=f.vocabulary and 2 * f.vocabulary, columns=None)
        if f.role == "target"
        else f
        for f in schema.fields
    ]
    wider = build(replace(schema, fields=tuple(doubled))).network.state_dict()
    grown = [name for name in ours if name not in wider or ours[name].shape != wider[name].shape]
    modules = [name for name, module in model.network.named_modules() if isinstance(module, Head)]
    within = tuple(f"{name}." for name in modules)
    return {name for name in ours if name in grown or name.startswith(within)}


def _check_fit(wanted: Tensors, stored: Tensors, renewed: set[str], start: Path) -> None:
    """`renewed` are the top modules with a new head, in which stored tensors may go unused."""
    advice = "the model must have the shape that it had there"
    for name, tensor in wanted.items():
        if name not in stored:
            raise InputError(f"it has no weights for {name}; {advice}", path=start)
        if stored[name].shape != tensor.shape:
            shapes = f"{list(stored[name].shape)}, not {list(tensor.shape)}"
            raise InputError(f"its {name} has the shape {shapes}; {advice}", path=start)
    for name in stored:
        if name not in wanted and name.partition(".")[0] not in renewed:
            raise InputError(f"its {name} would go unused; {advice}", path=start)

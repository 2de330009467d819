"""A new model that starts from the weights of a finished run."""

from collections.abc import Callable
from pathlib import Path

import torch
from msgspec.structs import replace

from gnnkit.batching.parts import Parts
from gnnkit.batching.statistics import Statistics
from gnnkit.core.errors import InputError
from gnnkit.core.ids import short
from gnnkit.core.progress import log
from gnnkit.core.runs import RunFolder
from gnnkit.core.spec import RunSpec
from gnnkit.data.dataset import Dataset
from gnnkit.data.schema import Schema
from gnnkit.models.heads import Head
from gnnkit.models.network import Network
from gnnkit.plugins.finding import Plugins
from gnnkit.training.checkpoint import Tensors, load_checkpoint, tensors_id
from gnnkit.training.model import Model, new_model, schema_difference


class EarlierModel:
    """The run whose weights `train.init_from` names. Only its tensors are read, never its code."""

    def __init__(self, path: Path | None, spec: RunSpec) -> None:
        if path is None:
            raise InputError(
                "setting train.init_from is not given by hand; use `gnnkit train --init-from RUN`"
            )
        self.path = path
        self.header, tensors = load_checkpoint(RunFolder(path).checkpoint_file("best"))
        self.weights = tensors["weights"]
        if short(tensors_id(self.weights)) != spec.settings.train.init_from:
            raise InputError("its weights are not those that its result.json names", path=path)

    def parts_of(self, dataset: Dataset, spec: RunSpec, device: torch.device, plugins: Plugins) -> Parts:
        """With the inputs scaled as these weights know them."""
        parts = Parts(dataset, spec, device, self.header.statistics, plugins)
        if difference := schema_difference(self.header.schema, parts.schema, "input"):
            raise InputError(f"{dataset.name} does not have this run's inputs: {difference}", path=self.path)
        return parts

    def new_model(
        self, spec: RunSpec, schema: Schema, statistics: Statistics, device: torch.device, plugins: Plugins
    ) -> Model:
        def build(schema: Schema) -> Model:
            return new_model(spec, schema, _carried_over(self.header.statistics, statistics), device, plugins)

        model = build(schema)
        if type(model.network).prepare is not Network.prepare:
            raise InputError(f"{spec.model.name} is fitted to its own data first, so it cannot be fine-tuned")
        fresh = model.network.state_dict()
        head = _head(model, build) if schema_difference(self.header.schema, schema, "target") else set()
        taken = {name: tensor for name, tensor in fresh.items() if name not in head}
        _check_fit(taken, self.weights, head, self.path)
        if head:
            log.info("The targets differ from those of %s, so the head is new", self.path)
        model.network.load_state_dict(fresh | {name: self.weights[name] for name in taken})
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


def _check_fit(wanted: Tensors, stored: Tensors, head: set[str], start: Path) -> None:
    """An old head may go unused where the new one stands, as one of another level or depth does."""
    renewed = tuple({name.partition("heads.")[0] + "heads." if "heads." in name else name for name in head})
    advice = "the model must have the shape that it had there"
    for name, tensor in wanted.items():
        if name not in stored:
            raise InputError(f"it has no weights for {name}; {advice}", path=start)
        if stored[name].shape != tensor.shape:
            shapes = f"{list(stored[name].shape)}, not {list(tensor.shape)}"
            raise InputError(f"its {name} has the shape {shapes}; {advice}", path=start)
    for name in stored:
        if name not in wanted and not name.startswith(renewed):
            raise InputError(f"its {name} would go unused; {advice}", path=start)

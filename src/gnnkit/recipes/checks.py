"""Refuses unsuitable pairs of model and dataset, and settings that would have no effect."""

from collections.abc import Set

from gnnkit.core.errors import InputError
from gnnkit.core.spec import Settings
from gnnkit.data.dataset import Dataset
from gnnkit.recipes.catalog import ModelEntry


def check_pair(model: ModelEntry, dataset: Dataset) -> None:
    levels = {field.level for field in dataset.schema.targets}
    unsuited = " and ".join(sorted(levels - set(model.levels)))
    reasons = {
        "it has no targets; generate it with --target": not levels,
        f"its targets are on {unsuited}s, and {model.name} predicts for {' or '.join(model.levels)}s": unsuited,
        f"{model.name} is tied to one graph, and it has {len(dataset):,}": model.one_graph
        and len(dataset) > 1,
        "it has no edge features": model.needs_edge_features and not dataset.schema.at("edge", "input"),
    }
    for reason, holds in reasons.items():
        if holds:
            raise InputError(f"{model.name} cannot train on {dataset.name}: {reason}")


def check_settings(model: ModelEntry, dataset: Dataset, settings: Settings, changed: Set[str]) -> None:
    """`changed` names the settings in which the user departs from the recipe."""
    for key in sorted(changed):
        if any(key == each or key.startswith(f"{each}.") for each in model.fixed):
            raise InputError(f"setting {key} has no effect on {model.name}")
        if reason := _why_ineffective(key, dataset, settings):
            raise InputError(f"setting {key} has no effect: {reason}")
    optim = settings.optim
    if optim.schedule == "plateau" and optim.lr < optim.min_lr:
        raise InputError(
            f"optim.lr ({optim.lr}) is below optim.min_lr ({optim.min_lr}), where training stops"
        )
    if optim.schedule == "step" and not optim.milestones:
        raise InputError("optim.schedule = 'step' needs optim.milestones")
    if model.needs_edge_features and not settings.model.edge_features:
        raise InputError(f"{model.name} needs model.edge_features")


def _why_ineffective(key: str, dataset: Dataset, settings: Settings) -> str | None:
    model, optim, train, schema = settings.model, settings.optim, settings.train, dataset.schema
    schedule = f"optim.schedule is {optim.schedule!r}"
    numeric_x = any(field.name == "x" and not field.vocabulary for field in schema.at("node", "input"))
    match key:
        case "model.edge_features" if not schema.at("edge", "input"):
            return f"{dataset.name} has no edge features"
        case "model.edge_width" if not model.edge_features:
            return "model.edge_features is off"
        case "model.readout" if not schema.at("graph", "target"):
            return f"{dataset.name} has no graph targets"
        case "model.last_width" if model.head == "none":
            return "with no head, the last layer is as wide as the targets"
        case "model.input_map" if any(field.vocabulary for field in schema.at("node", "input")):
            return "categories are always embedded"
        case "optim.patience" | "optim.min_lr" if optim.schedule != "plateau":
            return schedule
        case "optim.factor" if optim.schedule not in ("plateau", "step"):
            return schedule
        case "optim.milestones" if optim.schedule != "step":
            return schedule
        case "optim.decayed" | "optim.name" if not optim.weight_decay:
            return "optim.weight_decay is 0"
        case "train.early_stop" if train.select == "last":
            return "train.select is 'last'"
        case "data.row_normalise" if not numeric_x:
            return f"{dataset.name} has no numeric node input x"
    return None

"""Refuses unsuitable pairs of model and dataset, and settings that would have no effect."""

from collections.abc import Set

from gnnkit.core.errors import InputError, no_effect
from gnnkit.core.names import normalise
from gnnkit.core.spec import Settings
from gnnkit.data.dataset import Dataset
from gnnkit.data.schema import Field
from gnnkit.features.registry import find_feature, is_users_feature, parse_features
from gnnkit.recipes.catalog import ModelEntry
from gnnkit.recipes.link_checks import check_link_settings
from gnnkit.recipes.model_classes import WHOLE

# The stack, and the networks made of one.
_STACKS = ("stack", "appnp", "relational", "spectral", "unsupervised_sage")
_WITH_NODE_EMBEDDINGS = ("stack", "appnp", "gcnii", "ncn", "pre_norm", "relational", "simple_hgn")


def check_pair(model: ModelEntry, dataset: Dataset) -> None:
    schema = dataset.schema
    levels = {field.level for field in schema.targets}
    unsuited = " and ".join(sorted(level for level in levels if not model.predicts(level)))
    suited = " or ".join(model.levels)
    cure = "; generate it with --set task=link" if suited == "link" else ""
    crowded = " and ".join(repr(f.name) for f in schema.targets if len(schema.at(f.level, "target")) > 1)
    reasons = {
        "it has no targets; generate it with --target": not levels,
        f"a level may have one target field, so make {crowded} columns of one": crowded,
        f"its targets are on {unsuited}s, and {model.name} predicts for {suited}s{cure}": unsuited,
        f"{model.name} is tied to one graph, and it has {len(dataset):,}": model.one_graph
        and len(dataset) > 1,
        "it has no edge features": model.needs_edge_features and not schema.at("edge", "input"),
    }
    for reason, holds in reasons.items():
        if holds:
            raise InputError(f"{model.name} cannot train on {dataset.name}: {reason}")


def check_settings(model: ModelEntry, dataset: Dataset, settings: Settings, changed: Set[str]) -> None:
    """`changed` names the settings in which the user departs from the recipe."""
    for key in sorted(changed):
        if model.fixes(key):
            raise no_effect(key, f" on {model.name}")
        if reason := _why_ineffective(key, dataset, settings) or _why_unused(key, model, dataset, settings):
            raise no_effect(key, f": {reason}")
    if dataset.schema.links:
        check_link_settings(model, dataset, settings)
    optim = settings.optim
    if optim.schedule == "plateau" and optim.lr < optim.min_lr:
        cause = f"optim.lr ({optim.lr}) is below optim.min_lr ({optim.min_lr}), where training stops"
        raise InputError(cause, about=("optim.lr", "optim.min_lr"))
    if optim.schedule == "step" and not optim.milestones:
        raise InputError("optim.schedule = 'step' needs optim.milestones", about="optim.schedule")
    if settings.model.jk and (settings.model.head == "none" or model.network == "unsupervised_sage"):
        cure = "; set model.head=linear" if settings.model.head == "none" else ""
        raise InputError(f"model.jk needs a head that reads the layers{cure}", about="model.jk")
    if model.needs_edge_features and not settings.model.edge_features:
        raise InputError(f"{model.name} needs model.edge_features", about="model.edge_features")
    if settings.model.node_embeddings and (len(dataset) > 1 or settings.train.sampler):
        cause = "model.node_embeddings needs a dataset of one graph, trained on whole, without train.sampler"
        raise InputError(cause, about="model.node_embeddings")
    if settings.data.transform and dataset.schema.at("edge", "target"):
        cause = f"{dataset.name} has targets on its edges, so data.transform would change what is scored"
        raise InputError(cause, about="data.transform")
    if _weighs_by_overlap(model) and find_feature("overlap") not in parse_features(settings.data.features):
        cause = f"{model.name} needs the derived feature 'overlap'; add it to data.features"
        raise InputError(cause, about="data.features")


def _why_ineffective(key: str, dataset: Dataset, settings: Settings) -> str | None:
    model, optim, train, schema = settings.model, settings.optim, settings.train, dataset.schema
    schedule = f"optim.schedule is {optim.schedule!r}"
    inputs = _node_inputs(dataset, settings)
    match key:
        case "model.edge_features" if model.edge_features and not _has_edge_inputs(dataset, settings):
            return f"{dataset.name} has no edge features"
        case "model.edge_width" if not model.edge_features:
            return "model.edge_features is off"
        case "model.readout" if not schema.at("graph", "target"):
            return f"{dataset.name} has no graph targets"
        case "model.last_width" if model.head == "none" and not schema.links:
            return "with no head, the last layer is as wide as the targets"
        case "model.last_width" if model.jk in ("max", "sum"):
            return f"model.jk = {model.jk!r} needs layers of one width"
        case "model.input_map" if any(field.vocabulary for field in inputs):
            return "categories are always embedded"
        case "model.input_map" if model.node_embeddings:
            return "model.node_embeddings needs states of the model's width"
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
        case "train.negatives" | "train.hide_links" if not schema.links:
            return f"{dataset.name} is not a link dataset"
        case "train.batches_per_epoch" if schema.links:
            return "an epoch takes each training link once"
        case "train.batch_size" if len(dataset) == 1 and not (train.sampler or schema.links):
            return f"{dataset.name} is one graph, and train.sampler is not set"
        case "train.by_size" if len(dataset) == 1:
            return f"{dataset.name} is one graph"
        case "data.standardise" if all(f.vocabulary for f in schema.fields if f.role == "input"):
            return f"{dataset.name} has no numeric inputs"
        case "data.row_normalise" if not sees_numeric_x(dataset, settings):
            return f"the model sees no numeric node input x on {dataset.name}"
    return None


def _why_unused(key: str, entry: ModelEntry, dataset: Dataset, settings: Settings) -> str | None:
    """Why the network, at this depth and with these inputs, would not read a setting."""
    model = settings.model
    has_categories = any(field.vocabulary for field in _node_inputs(dataset, settings))
    raw = not (model.input_map or model.node_embeddings or has_categories)
    features = parse_features(settings.data.features)
    on_edges = " and ".join(each.request for each in features if each.field.level == "edge")
    positional = any("positional" in f.traits for f in features)
    positional |= any(map(is_users_feature, settings.data.features))
    embeds_edges = model.edge_features and entry.network not in ("relational", "simple_hgn")
    reads_edges = embeds_edges or _weighs_by_overlap(entry) or entry.source_id
    match key:
        case "data.features" if on_edges and not reads_edges:
            return f"{on_edges} is an input on edges, which {entry.name} does not read with these settings"
        case "model.node_embeddings" if entry.network not in _WITH_NODE_EMBEDDINGS:
            return f"the network of {entry.name} does not offer it"
        case "model.args.carry" if entry.network == "simple_hgn" and model.layers < 3:
            return "only a layer between the first and the last carries attention over"
        case "model.args.heads" | "model.residual" if entry.network == "simple_hgn" and model.layers == 1:
            return "there is one layer"
        case "model.virtual_node" if entry.network == WHOLE:
            return "it is an option of the stack; a whole model takes its own from ctx.virtual_node()"
        case "model.last_width" | "model.input_map" if entry.network == WHOLE:
            return "it is an option of the stack, and this is a whole model"
        case "model.layers" if entry.network == WHOLE and "num_layers" in model.args:
            return "model.args.num_layers is given"
        case "model.virtual_node" | "model.jk" if entry.network not in _STACKS:
            return f"it is an option of the stack, and the network of {entry.name} is not that"
        case "model.virtual_node" | "model.jk" if model.layers == 1:
            return "there is one layer"
        case "model.args.lambda_max" if entry.layer == "chebnet" and model.args.get("terms") == 1:
            return "model.args.terms is 1"
        case "model.args.encoding_share" if raw or not positional:
            return "it needs model.input_map, and laplacian, walk or your own encoding among data.features"
        case "model.args.divide_input" if model.args.get("towers") == 1:
            return "there is one tower"
        case "model.args.inner_norm" if model.args.get("depth") == 1:
            return "model.args.depth is 1"
    if entry.network == "encode_process_decode":
        decided = ("model.layers", "model.last_width", "model.readout", "model.head")
        return "the encode-process-decode network has its own depth and heads" if key in decided else None
    if entry.network == "pre_norm":
        decided = ("model.batch_norm", "model.size_norm", "model.last_width", "model.input_map")
        return "the pre-norm network has layer norms, and one width throughout" if key in decided else None
    if entry.network not in _STACKS:
        return None
    headless = model.head == "none" or entry.network == "unsupervised_sage"
    only_logits = model.layers == 1 and model.head == "none"
    last_differs = headless or (model.last_width not in (None, model.width) and model.jk in (None, "cat"))
    match key:
        case "model.residual" if model.layers <= raw + last_differs:
            return "no layer is as wide as its input"
        case "model.batch_norm" | "model.size_norm" | "model.activation" | "model.dropout" if only_logits:
            return "the only layer gives the logits"
        case "model.args.first_dropout" if entry.layer == "graphsnn_gcn" and only_logits:
            return "the only layer gives the logits"
        case "model.width" | "model.params" if only_logits and raw and not dataset.schema.links:
            return "the only layer maps the inputs to the logits"
        case "model.args.heads" if entry.layer in ("gat", "gatv2") and model.layers == 1:
            return "the last layer has one head"
    return None


def sees_numeric_x(dataset: Dataset, settings: Settings) -> bool:
    return any(field.name == "x" and not field.vocabulary for field in _node_inputs(dataset, settings))


def _has_edge_inputs(dataset: Dataset, settings: Settings) -> bool:
    derived = (each.field for each in parse_features(settings.data.features))
    stored = dataset.schema.at("edge", "input")
    return bool(stored or settings.data.transform) or any(field.level == "edge" for field in derived)


def _weighs_by_overlap(entry: ModelEntry) -> bool:
    return (entry.layer or "").startswith("graphsnn")


def _node_inputs(dataset: Dataset, settings: Settings) -> list[Field]:
    stored, chosen = dataset.schema.at("node", "input"), settings.data.inputs
    return [field for field in stored if chosen is None or normalise(field.name) in map(normalise, chosen)]

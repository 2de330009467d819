"""The recipes give the published models, and a published score only beside its own data and settings."""

from contextlib import suppress
from dataclasses import dataclass

import pytest

from gnnkit.batching.parts import visible_schema
from gnnkit.batching.statistics import Statistics
from gnnkit.core.errors import InputError
from gnnkit.core.settings import flatten
from gnnkit.data.catalog import load_catalog
from gnnkit.data.schema import Field, Schema, numbered
from gnnkit.datasets.published.molecular import aqsol
from gnnkit.datasets.published.molecular.ogb_fields import ATOMS, BONDS, target_field
from gnnkit.features.registry import with_feature_fields, with_traits
from gnnkit.models.build import Builder, count_parameters
from gnnkit.recipes.catalog import find_model, list_models, training_rules
from gnnkit.recipes.resolve import Recipe


def types(level, count, role="input", name=None):
    return Field(name or ("x" if role == "input" else "y"), level, role, "int64", vocabulary=numbered(count))


def numbers(level, count, role="input", name=None):
    return Field(name or ("x" if role == "input" else "y"), level, role, "float32", (count,))


FIELDS = {
    "zinc": (types("node", 28), types("edge", 4), numbers("graph", 1, "target")),
    "pattern": (types("node", 3), types("node", 2, "target")),
    "cluster": (types("node", 7), types("node", 6, "target")),
    "mnist": (numbers("node", 3), numbers("edge", 1), types("graph", 10, "target")),
    "cifar10": (numbers("node", 5), numbers("edge", 1), types("graph", 10, "target")),
    "tsp": (numbers("node", 2), numbers("edge", 1), types("edge", 2, "target")),
    "csl": (types("graph", 10, "target"),),
    "multitask": (numbers("node", 2), numbers("node", 3, "target"), numbers("graph", 3, "target")),
    "enzymes": (types("node", 3), numbers("node", 18, name="attributes"), types("graph", 6, "target")),
    "dd": (types("node", 89), types("graph", 2, "target")),
    "cora": (numbers("node", 1433), types("node", 7, "target")),
    "citeseer": (numbers("node", 3703), types("node", 6, "target")),
    "pubmed": (numbers("node", 500), types("node", 3, "target")),
    "minesweeper": (numbers("node", 7), types("node", 2, "target")),
    "tolokers": (numbers("node", 10), types("node", 2, "target")),
    "roman": (numbers("node", 300), types("node", 18, "target")),
    "amazon": (numbers("node", 300), types("node", 5, "target")),
    "questions": (numbers("node", 301), types("node", 2, "target")),
    "chameleon": (numbers("node", 2325), types("node", 5, "target")),
    "squirrel": (numbers("node", 2089), types("node", 5, "target")),
    "hgb": (numbers("node", 334), types("edge", 6), types("node", 4, "target")),
    "aqsol": aqsol.SCHEMA.fields,
    "ogbg": (ATOMS, BONDS, target_field(1, 2, None)),
    "peptides": (ATOMS, BONDS, target_field(10, 2, None)),
    "peptides-struct": (ATOMS, BONDS, target_field(11, None, None)),
}
ONE_GRAPH = {name for name, each in load_catalog().items() if each.published and each.published.graphs == 1}
SIX = ("zinc", "pattern", "cluster", "mnist", "cifar10", "tsp")


@dataclass
class Described:
    """All that a recipe asks of a dataset."""

    entry: str
    standard: bool = True

    def __post_init__(self):
        self.name = self.entry
        self.schema = Schema(FIELDS.get(self.entry) or FIELDS[self.entry.partition("-")[0]])

    def __len__(self):
        return 1 if self.entry in ONE_GRAPH else 100


def resolved(model, entry, overrides=None, recipe=None, params=None):
    return Recipe(find_model(model), Described(entry), recipe).resolve(overrides or {}, params)


def parameters(model, entry, overrides=None, **options):
    found = resolved(model, entry, overrides, **options)
    data = found.settings.data
    schema = with_feature_fields(visible_schema(Described(entry).schema, data), data.features)
    outputs = {f.level: sum(map(len, f.vocabulary)) if f.vocabulary else f.width for f in schema.targets}
    seen = with_traits(schema, found.settings.data.features)
    builder = Builder(found.model.ref, found.settings.model, seen, Statistics(max_nodes=37), outputs)
    return count_parameters(builder.build(builder.choose_width()))


def assert_counts(model, entries, counts, **options):
    expected = {entry: count for entry, count in zip(entries, counts, strict=False) if count}
    assert {entry: parameters(model, entry, **options) for entry in expected} == expected


AT_100K = {
    "mlp": (108975, 105263, 106015, 104044, 104380, 96956),
    "gcn": (103077, 100923, 101655, 101365, 101657, 95702),
    "gcn-mean": (103077, 100923, 101655, 101365, 101657, 95702),
    "graphsage": (106290, 101739, 102187, 104337, 104517, 99263),
    "gin": (103079, 100884, 103544, 105434, 105654, 99002),
    "gat": (102385, 109936, 110700, 110400, 110704, 96182),
    "monet": (106002, 103775, 104227, 104049, 104229, 99007),
    "gatedgcn": (105735, 104003, 104355, 104217, 104357, 97858),
    "gatedgcn-e": (105875, None, None, 104217, 104357, 97858),
}
IN_V1 = {
    **{
        model: (*AT_100K[model][:5], on_tsp)
        for model, on_tsp in {
            "mlp": 94394,
            "gcn-mean": 108738,
            "gin": 118574,
            "gat": 109250,
            "monet": 94274,
            "gatedgcn": 94946,
        }.items()
    },
    "mlp-gated": (106970, 103629, 104305, 105717, 106017, 115274),
    "graphsage": (105031, 98607, 99139, 102691, 102907, 98450),
}
AT_500K = {
    "gcn": (505079, 500823, 501687),
    "gcn-mean": (505079, 500823, 501687),
    "graphsage": (505341, 502842, 503350),
    "gin": (509549, 508574, 517570),
    "gat": (531345, 526990, 527874),
    "monet": (504013, 511487, 511999),
    "gatedgcn": (None, 502223, 502615),
    "gatedgcn-e": (504309, None, None, None, None, 500770),
}
ON_CSL = {
    "mlp": 101235,
    "gcn": 103847,
    "graphsage": 105867,
    "monet": 105579,
    "gat": 101710,
    "gatedgcn": 105407,
    "gin": 107304,
}
ON_MULTITASK = {
    "pna": (8350, 12726),
    "pna-no-scalers": (7582, 11606),
    "mpnn-sum": (7294, 11186),
    "mpnn-max": (7294, 11186),
    "gcn": (6662, 10246),
    "gin": (7272, 11168),
    "gat": (6694, 10286),
}


@pytest.mark.parametrize("model", AT_100K)
def test_counts_at_100k(model):
    assert_counts(model, SIX, AT_100K[model])


@pytest.mark.parametrize("model", IN_V1)
def test_counts_of_march_2020(model):
    assert_counts(model, SIX, IN_V1[model], recipe="v1")


@pytest.mark.parametrize("model", AT_500K)
def test_counts_at_500k(model):
    assert_counts(model, SIX, AT_500K[model], params="500k")


def test_counts_with_positional_encodings():
    assert_counts("gatedgcn", SIX, (None, 502457, 504253), params="500k", recipe="pe")
    assert parameters("gatedgcn-e", "zinc", params="500k", recipe="pe") == 505011
    assert {model: parameters(model, "csl", recipe="pe") for model in ON_CSL} == ON_CSL


def test_the_published_graphsage_row_on_zinc_has_width_85():
    assert parameters("graphsage", "zinc", recipe="width-85") == 94977


@pytest.mark.parametrize("model", ON_MULTITASK)
def test_counts_on_multitask(model):
    counts = parameters(model, "multitask"), parameters(model, "multitask-large", {"model.width": 20})
    assert counts == ON_MULTITASK[model]


@pytest.mark.parametrize(
    ("model", "entry", "budget", "published"),
    [
        ("pna", "zinc", "500k", 387155),
        ("mpnn-sum", "zinc", "500k", 480805),
        ("mpnn-max", "mnist", "100k", 109057),
        ("mpnn-sum", "cifar10", "100k", 109277),
        ("pna-no-scalers", "mnist", "100k", 119812),
        ("pna", "mnist", "100k", 113472),  # listed under CIFAR10, but it has three inputs, not five
    ],
)
def test_the_leaderboard_counts_two_unused_maps_in_each_tower(model, entry, budget, published):
    """The authors' early code gave a tower maps of f -> out and 2 out -> 1, and never called them."""
    settings = resolved(model, entry, params=budget).settings.model
    outputs = settings.width * (settings.layers - 1) + (settings.last_width or settings.width)
    assert parameters(model, entry, params=budget) + outputs * (settings.width // 5 + 2) == published


@pytest.mark.parametrize("model", ["gps", "gatedgcn-plus"])
def test_a_model_published_at_500k_still_keeps_to_a_given_budget(model):
    assert 400_000 < parameters(model, "zinc") == parameters(model, "zinc", params="500k") < 500_000
    assert 80_000 < parameters(model, "zinc", params="100k") <= 100_000
    assert resolved(model, "zinc", params="100k").published is None


@pytest.mark.parametrize(
    ("model", "entry", "options", "mean"),
    [
        ("gcn", "cluster-official", {}, 47.828),
        ("gcn-mean", "cluster-official", {}, 53.445),
        ("gcn", "cluster", {}, None),
        ("gcn", "pattern-v3", {}, None),
        ("gcn", "zinc-full", {}, None),
        ("gcn", "zinc", {"recipe": "v1"}, None),
        ("gcn-mean", "zinc", {"recipe": "v1"}, 0.469),
        ("gcn", "zinc", {"params": "200k"}, None),
        ("gcn", "zinc", {"recipe": "pe"}, None),
        ("gcn", "zinc", {"overrides": {"model.network": "encode-process-decode"}}, None),
        ("gcn", "cora", {}, 81.5),
        ("graphsage", "zinc", {}, None),
        ("graphsage", "zinc", {"recipe": "width-85"}, 0.468),
        ("graphsage", "zinc", {"recipe": "v1"}, None),
        ("gatedgcn", "mnist-official", {}, None),
        ("gatedgcn-e", "mnist-official", {}, 97.34),
        ("gatedgcn-e", "zinc", {"params": "500k", "recipe": "pe"}, 0.214),
        ("pna-no-scalers", "zinc", {"params": "500k"}, None),
        ("mpnn-max", "zinc", {"recipe": "no-edges"}, 0.468),
        ("pna", "multitask", {}, None),
        ("gps", "zinc", {}, 0.070),
        ("gps", "zinc", {"overrides": {"train.epochs": 30}}, None),
    ],
)
def test_a_score_stands_only_beside_its_own_data_and_recipe(model, entry, options, mean):
    published = resolved(model, entry, **options).published
    assert (published and published.mean) == mean


@pytest.mark.parametrize(("budget", "count"), [(None, 100_000), ("50k", 50_000)])
def test_clearing_the_width_leaves_it_to_the_budget(budget, count):
    found = resolved("pna", "zinc", {"model.width": "none"}, params=budget)
    sizes = found.settings.model
    assert (sizes.params, sizes.width, sizes.last_width, found.published) == (count, None, None, None)
    with pytest.raises(InputError, match="not sized by a budget"):
        resolved("deepwalk", "cora", {"model.width": "none"})


@pytest.mark.parametrize("entry", ["zinc", "dd", "enzymes", "cora", "citeseer"])
def test_a_width_that_a_recipe_gives_for_100k_is_of_about_that_size(entry):
    counts, embeddings = {}, {"deepwalk", "lle", "sne", "graph-factorisation"}
    suiting_no_budget = embeddings | {"boosted-fingerprint", "fingerprint", "wl-kernel"}
    for name in sorted(list_models().keys() - suiting_no_budget):
        with suppress(InputError):  # an unsuitable pair
            if resolved(name, entry, params="100k").settings.model.width:
                counts[name] = parameters(name, entry, params="100k")
    assert {name: count for name, count in counts.items() if not 65_000 < count < 125_000} == {}


@pytest.mark.parametrize(("model", "width"), [("graphsnn-gat", 512), ("graphsnn-gcn", 128), ("chebnet", 16)])
def test_a_published_width_gives_way_only_to_the_users_budget(model, width):
    assert resolved(model, "citeseer").settings.model.width == width
    assert parameters(model, "citeseer", params="100k") <= 100_000 < parameters(model, "citeseer")


def test_graphsnn_gcn_follows_its_authors_protocol_on_cora():
    spec = resolved("graphsnn-gcn", "cora")
    keys = ["optim.lr", "optim.weight_decay", "model.width", "model.dropout", "train.epochs", "train.select"]
    assert [spec.settings.flat()[key] for key in keys] == [1e-3, 8e-3, 64, 0.9, 200, "last"]
    assert not spec.settings.data.row_normalise
    assert spec.published.mean == 83.1


@pytest.mark.parametrize("layers", [2, 8])
def test_deep_graphsnn_gcn_has_its_authors_settings_for_depth(layers):
    spec = resolved("graphsnn-gcn", "cora", {"model.layers": layers}, recipe="deep")
    settings = spec.settings.flat()
    keys = ["optim.lr", "optim.weight_decay", "model.width", "model.dropout", "model.args.initial_gamma"]
    assert [settings[key] for key in keys] == [0.023, 5e-4, 128, 0.2, 1.0]
    kept_after_first = (1 - settings["model.args.first_dropout"]) * (1 - settings["model.dropout"])
    assert kept_after_first == pytest.approx(1 - 0.91)
    assert spec.published is None


def test_two_budgets_must_agree():
    with pytest.raises(InputError, match=r"--params 100k contradicts model\.params = 500k"):
        resolved("gcn", "zinc", {"model.params": "500k"}, params="100k")
    assert resolved("gcn", "zinc", {"model.params": 500_000}, params="500k").settings.model.width == 172


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model.width": 5 * 10**16}, "does not fit in memory"),
        ({"model.width": 5 * 10**18}, "does not fit in memory"),
        ({"model.width": "none", "model.last_width": 7}, "widths 120 and 7"),
    ],
)
def test_an_impossible_width_is_explained(settings, message):
    with pytest.raises(InputError, match=message):
        parameters("pna", "zinc", settings)


def test_rules_name_only_datasets_of_the_catalogue():
    rules = [*training_rules(), *(rule for entry in list_models().values() for rule in entry.rules)]
    named = {name for rule in rules for name in (*rule.datasets, *rule.published)}
    named |= {key.rpartition(".")[2] for rule in rules for key in flatten(rule.per_dataset)}
    assert named <= set(load_catalog())


@pytest.mark.parametrize(
    ("model", "entry", "options", "expected"),
    [
        ("graphsage", "enzymes", {}, {"model.width": 90, "optim.lr": 7e-4, "data.inputs": ["attributes"]}),
        ("gcn", "dd", {"recipe": "v1"}, {"model.width": 128, "optim.lr": 1e-5, "model.size_norm": True}),
        ("gat", "zinc", {"recipe": "v1"}, {"model.args.slope": 0.01, "optim.patience": 5}),
        ("gin", "tsp", {"recipe": "v1"}, {"model.residual": False, "train.batch_size": 64}),
        ("gatedgcn", "cluster", {"params": "500k"}, {"train.batch_size": 32, "optim.patience": 5}),
        ("diffpool", "dd", {}, {"model.width": 8, "train.batch_size": 10}),
        ("mpnn-sum", "zinc", {"recipe": "no-edges"}, {"optim.weight_decay": 1e-5, "model.last_width": 80}),
        ("mpnn-max", "mnist", {"recipe": "no-edges"}, {"model.dropout": 0.2, "optim.patience": 5}),
        (
            "pna",
            "multitask",
            {},
            {"optim.weight_decay": 1e-6, "model.size_norm": False, "train.by_size": True},
        ),
        ("gatedgcn-plus", "cluster", {}, {"model.layers": 16, "train.batch_size": 16, "train.epochs": 100}),
        ("gps", "zinc", {"recipe": "pe"}, {"data.features": ["walk:20", "laplacian:8"]}),
        ("gcn", "cora", {}, {"model.width": 16, "optim.decayed": "first-layer", "data.row_normalise": True}),
    ],
)
def test_published_settings(model, entry, options, expected):
    settings = resolved(model, entry, **options).settings.flat()
    assert {key: settings[key] for key in expected} == expected


@pytest.mark.parametrize(("given", "warmup"), [({}, 50), (400, 10), (30, 1), (1, 0), (4000, 50)])
def test_the_warm_up_shrinks_with_the_run(given, warmup):
    assert resolved("gps", "zinc", given and {"train.epochs": given}).settings.optim.warmup == warmup


def test_a_recipe_that_could_change_nothing_is_refused():
    with pytest.raises(InputError, match="unknown recipe for deepwalk"):
        resolved("deepwalk", "cora", recipe="pe")


def test_a_warm_up_that_the_user_gives_is_kept():
    assert resolved("gps", "zinc", {"train.epochs": 100, "optim.warmup": 50}).settings.optim.warmup == 50


def test_the_network_follows_the_dataset_unless_the_user_chooses():
    assert resolved("monet", "multitask").model.network == "encode_process_decode"
    assert resolved("gps", "multitask").model.network == "stack"
    chosen = resolved("monet", "multitask", {"model.network": "stack"})
    assert (chosen.model.network, chosen.changes["model.network"]) == ("stack", "stack")
    assert chosen.settings.model.batch_norm


@pytest.mark.parametrize(
    ("model", "entry", "reason"),
    [("diffpool", "cluster", "predicts for graphs"), ("gatedgcn-e", "pattern", "no edge features")],
)
def test_an_unsuitable_pair_is_refused(model, entry, reason):
    with pytest.raises(InputError, match=reason):
        resolved(model, entry)

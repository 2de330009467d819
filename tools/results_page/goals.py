"""The runs that the project set out to make, and the published scores that they stand beside."""

from dataclasses import dataclass, field
from typing import Any

from gnnkit.core.runs import Which
from gnnkit.core.spec import BEST_AVERAGED_EPOCH, Published
from gnnkit.recipes.catalog import find_model
from tools.results_page.lines import EPOCHS, Line

# A published GCN is either form, so a run of either answers.
_GCN = ("gcn", "gcn-mean")
_READ_FROM_A_PLOT = "Corso et al., read from a plot to about 0.03, on their own graphs and `connected` label"
_MULTITASK = {"pna": -2.97, "mpnn-sum": -2.47, "mpnn-max": -2.20, "gcn": -1.90, "gin": -1.86, "gat": -2.10}
# No recipe lists these, since none is for the very model, data or rule that gnnkit runs.
_ELSEWHERE = {
    ("zinc", "diffpool", "v1", "fixed"): Published(
        0.466, "Dwivedi et al., March 2020, second-hand, from a model with a fault", 0.006
    ),
    ("zinc", "graphsage", "default", "fixed"): Published(
        0.468,
        "Dwivedi et al., JMLR, whose parameter count is that of width 85, not the 90 of their settings",
        0.003,
    ),
    ("mutag", "gin", "original", BEST_AVERAGED_EPOCH): Published(89.4, "Xu et al., second-hand", 5.6, "best"),
    ("mutag", "gin", "default", BEST_AVERAGED_EPOCH): Published(
        89.4, "Xu et al., second-hand, with the settings of the recipe `original`", 5.6, "best"
    ),
    ("mutag", "graphsnn", "default", BEST_AVERAGED_EPOCH): Published(
        90.55, "one saved run in GraphSNN's repository, scored again by this rule", 4.34, "best"
    ),
    **{
        ("multitask", model, "default", "fixed"): Published(score, _READ_FROM_A_PLOT, rule="best")
        for model, score in _MULTITASK.items()
    },
}
NEAREST_NEIGHBOUR_F1 = Published(0.693, "Dwivedi et al., JMLR, on labels from rounded distances")


def published(dataset: str, model: str, recipe: str, protocol: str) -> Published | None:
    """At the usual budget. For a generated dataset it is the score on the official files."""
    found = _ELSEWHERE.get((dataset, model, recipe, protocol))
    for rule in find_model(model).rules if protocol == "fixed" else ():
        if (rule.recipe or "default") == recipe and rule.budget != "500k":
            found = rule.published.get(dataset) or rule.published.get(f"{dataset}-official") or found
    return found


@dataclass(frozen=True)
class Want:
    """One configuration. It is had with `seeds` seeds in full; or reduced, where `least` says how far."""

    dataset: str
    models: tuple[str, ...]
    seeds: int = 1
    recipe: str | None = "default"  # None: any
    other_recipe: str | None = None  # answers as well
    protocol: str = "fixed"
    settings: dict[str, Any] = field(default_factory=dict)
    least: dict[str, int] | None = None  # of "graphs" and "epochs"

    @property
    def label(self) -> str:
        details = [f"recipe {self.recipe}"] * (self.recipe not in (None, "default"))
        details += [f"{key}={str(value).lower()}" for key, value in self.settings.items()]
        return self.models[0] + (f" ({', '.join(details)})" if details else "")

    def answers(self, lines: list[Line]) -> list[Line]:
        return [
            line
            for line in lines
            if line.data.entry.removesuffix("-official") == self.dataset
            and (line.row.model in self.models and line.row.protocol == self.protocol)
            and (self.recipe is None or line.spec.recipe in (self.recipe, self.other_recipe))
            and line.has(self.settings)
            and line.departs_only_in({EPOCHS, *self.settings})
        ]

    def too_small(self, line: Line) -> str | None:
        if self.least is None:
            return "needs a full run" if line.reduced else None
        held = {"graphs": line.data.train_size, "epochs": min(result.epochs for result in line.results)}
        return next((f"needs {least:,} {of}" for of, least in self.least.items() if held[of] < least), None)

    def shortfall(self, line: Line) -> str | None:
        """Why nothing may be judged on this line."""
        if len(line.row.seeds) < self.seeds:
            return f"needs {self.seeds} seeds"
        return "needs every fold" if line.lacks_folds else self.too_small(line)


@dataclass(frozen=True)
class Goal:
    title: str
    wants: list[Want]
    bound: str = ""
    margin: tuple[float, float] | None = None  # the larger of a distance and so many published deviations
    score: Which = "last"
    paper_seeds: int = 4
    remark: str = ""


ZINC = Goal(
    "ZINC at 100k parameters",
    [
        *(
            Want("zinc", (model,), 4, other_recipe="width-85" if model == "graphsage" else None)
            for model in ("mlp", *_GCN, "graphsage", "gin", "gat", "monet", "gatedgcn", "gatedgcn-e")
        ),
        *(Want("zinc", (model,), 2) for model in ("mpnn-sum", "pna")),
    ],
    "No worse than published by more than 0.02 or two published deviations, whichever is larger",
    (0.02, 2),
)
MARCH_2020 = Goal(
    "ZINC with the March 2020 settings",
    [Want("zinc", (model,), recipe="v1") for model in ("mlp-gated", "gcn-mean", "diffpool", "gatedgcn-e")],
    "No worse than published by more than 0.03",
    (0.03, 0),
)
BLOCKS = Goal(
    "CLUSTER and PATTERN",
    [Want(dataset, models) for dataset in ("cluster", "pattern-v3") for models in (("mlp",), _GCN, ("gin",))],
    "No worse than published by more than 2 points or 2.5 published deviations, whichever is larger",
    (2, 2.5),
    remark="On CLUSTER, `gcn`'s last epoch is [largely chance](models.md#gcn-and-batch-norm-on-cluster).",
)
MNIST = Goal(
    "MNIST",
    [Want("mnist", (model,)) for model in ("mlp", "graphsage")],
    "No worse than published by more than 1 point",
    (1, 0),
)
TSP = Goal(
    "TSP",
    [Want("tsp", (model,), least={"graphs": 1000}) for model in ("mlp", "gatedgcn-e")],
    "The 2-nearest-neighbour rule has an F1 of 0.70 ± 0.01, and GatedGCN-E is above it",
)
MULTITASK = Goal(
    "Multitask",
    [Want("multitask", (model,), least={"epochs": 500}) for model in _MULTITASK],
    "Every model beats the mean predictor and PNA is first, on larger graphs too",
    score="best",
    remark="A `laplacian` score of -1.69 is the mean predictor's: "
    "[that output is stuck](models.md#the-laplacian-task-of-multitask). "
    "That section also says why the graph tasks suffer on larger graphs.",
)
ABLATIONS = Goal(
    "Residuals, depth and norms on ZINC",
    [
        Want("zinc", models, recipe=None, settings=settings, least={})
        for models in (_GCN, ("gatedgcn", "gatedgcn-e"))
        for settings in (
            *({"model.layers": n, "model.residual": on} for n in (4, 16) for on in (True, False)),
            {"model.batch_norm": False, "model.size_norm": False},
        )
    ],
    "At 16 layers, residuals help",
    remark="Without residuals GatedGCN still has its own term for a node's state, which `gcn-mean` lacks. "
    "With one seed, a change of 0.01 or so is within the spread between seeds.",
)
CORA = Goal(
    "Depth on Cora",
    [
        Want("cora", (model,), 10, recipe, settings={"model.layers": layers})
        for model, recipe in (("gcn", "default"), ("graphsnn-gcn", "deep"), ("graphsnn-gcn", "default"))
        for layers in range(2, 9)
    ],
    paper_seeds=10,
    remark="The models differ in width and training too, so a gap is not due to GraphSNN's weights alone. "
    "Without `--recipe deep`, `graphsnn-gcn` [suits two layers only](more-models.md#graphsnn-gcn-on-cora).",
)
TU = Goal(
    "TU sets under both rules",
    [
        Want(dataset, (model,), recipe=None, protocol=protocol, least={})
        for dataset in ("mutag", "proteins", "enzymes")
        for protocol in ("k-fold", BEST_AVERAGED_EPOCH)
        for model in ("mlp", "gin", "graphsnn")
    ],
    score="best",
    paper_seeds=1,
)
GOALS = [ZINC, MARCH_2020, BLOCKS, MNIST, TSP, MULTITASK, ABLATIONS, CORA, TU]

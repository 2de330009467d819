"""What a run is: its settings, and the ids that follow from them.

A default here is the value that runs stored before the setting existed imply. Ids leave defaults out,
so a default must never change. What a user gets without options comes from the recipes instead.
"""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from gnnkit.core.ids import id_of

MOST_LAYERS, MOST_PARAMETERS = 2000, 1_000_000_000

Count = Annotated[int, Meta(ge=1)]
Natural = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Fraction = Annotated[float, Meta(ge=0, lt=1)]

Backend = Literal["auto", "torch", "dgl"]
Precision = Literal["float32", "tf32", "bf16"]
Activation = Literal["relu", "leaky-relu", "elu", "gelu", "none"]

# The protocol that trains on all but the held-out fold, and validates on that fold.
BEST_AVERAGED_EPOCH = "best-averaged-epoch"
# The `stopped_by` of a trial that fell behind the earlier ones.
STOPPED_BY_SEARCH = "search.stop_after"


class Frozen(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class ModelSettings(Frozen, frozen=True):
    layers: Annotated[int, Meta(ge=1, le=MOST_LAYERS)] = 4
    width: Count | None = None
    params: Count | None = None  # the budget that decides the width, where that is not given
    last_width: Count | None = None
    input_map: bool = True  # False: numeric inputs reach the first layer as they are
    edge_features: bool = False
    edge_width: Count | None = None
    residual: bool = True
    batch_norm: bool = True
    size_norm: bool = False
    activation: Activation = "relu"
    dropout: Fraction = 0.0
    input_dropout: Fraction = 0.0
    readout: Literal["mean", "sum", "max"] = "mean"
    head: Literal["mlp", "linear", "all-layers", "none", "wide", "wide-4"] = "mlp"
    args: dict[str, Any] = {}  # keyword arguments of the layer, or of a network other than the stack
    virtual_node: bool = False
    jk: Literal["cat", "max", "sum"] | None = None  # how the head reads all layers' outputs; None: the last
    node_embeddings: bool = False  # each node of the one graph adds a learned vector to its first state


class OptimSettings(Frozen, frozen=True):
    name: Literal["adam", "adamw"] = "adam"
    lr: Positive = 1e-3
    betas: tuple[Fraction, Fraction] = (0.9, 0.999)
    weight_decay: NonNegative = 0.0
    decayed: Literal["all", "first-layer"] = "all"
    clip: Positive | None = None
    schedule: Literal["plateau", "constant", "step", "cosine"] = "plateau"
    factor: Annotated[float, Meta(gt=0, lt=1)] = 0.5
    patience: Natural = 10
    min_lr: NonNegative = 1e-5
    milestones: tuple[Count, ...] = ()  # for the step schedule; a single one repeats
    warmup: Natural = 0


class TrainSettings(Frozen, frozen=True):
    epochs: Count = 1000
    batch_size: Count = 128
    by_size: bool = False  # a batch holds graphs of one size, and the smallest come first
    metric: str | None = None  # None: the dataset's own
    loss: str | None = None  # None: the metric's own
    select: Literal["metric", "loss", "last"] = "metric"
    early_stop: Count | None = None
    backend: Backend = "auto"
    batches_per_epoch: Count | None = None  # each drawn afresh; None: one pass over the graphs
    sampler: str | None = None  # for one large graph; None: the whole graph at every step
    sampler_args: dict[str, Any] = {}
    precision: Precision = "float32"  # of the matrix products in a GPU's training steps
    init_from: str | None = None  # the start of the `weights_id` that training begins with
    negatives: Count = 1  # random pairs for each training link
    hide_links: bool = True  # a batch's links leave the graph for its step


class DataSettings(Frozen, frozen=True):
    inputs: tuple[str, ...] | None = None  # the stored node fields that the model sees; None: all
    features: tuple[str, ...] = ()  # derived ones, such as "laplacian:8"
    row_normalise: bool = False
    standardise: bool | None = None  # the stored numeric inputs; None: those that the dataset marks
    max_memory: Count | str | None = None  # bytes, or "2GB". It changes no batch, so it is in no id
    transform: str | None = None  # a user's rewiring


SECTIONS: dict[str, Any] = {
    "model": ModelSettings,
    "optim": OptimSettings,
    "train": TrainSettings,
    "data": DataSettings,
}


class Settings(Frozen, frozen=True):
    model: ModelSettings
    optim: OptimSettings
    train: TrainSettings
    data: DataSettings
    sources: dict[str, str] = {}  # the hash of each user's function that the sections name

    @property
    def identity(self) -> "Settings":
        """Without what cannot change a result."""
        return msgspec.structs.replace(self, data=msgspec.structs.replace(self.data, max_memory=None))

    def flat(self) -> dict[str, Any]:
        """Every setting under its dotted name, defaults included, as JSON would hold it."""
        values = {}
        for section in SECTIONS:
            for name, value in msgspec.structs.asdict(getattr(self, section)).items():
                if isinstance(value, dict):
                    values.update({f"{section}.{name}.{key}": each for key, each in value.items()})
                else:
                    values[f"{section}.{name}"] = value
        return msgspec.json.decode(msgspec.json.encode(values))


class DatasetRef(Frozen, frozen=True):
    name: str
    content_id: str
    notes: tuple[str, ...] = ()


class ModelRef(Frozen, frozen=True):
    """`network` and `layer` are names in the tables of `recipes/model_classes.py`."""

    name: str
    network: str = "stack"
    layer: str | None = None
    source_id: str | None = None  # the hash of a plug-in's source
    revision: int = 1  # of the built-in network's and layer's equations


class Published(Frozen, frozen=True):
    mean: float
    source: str
    std: float | None = None
    rule: Literal["last", "best"] = "last"

    def text(self, least_decimals: int = 0) -> str:
        """Both numbers to the same decimals, since a float forgets the zeros that a paper printed."""
        numbers = [self.mean] if self.std is None else [self.mean, self.std]
        decimals = max(least_decimals, *(len(f"{n:f}".rstrip("0").partition(".")[2]) for n in numbers))
        return " ± ".join(f"{number:.{decimals}f}" for number in numbers)


class Search(Frozen, frozen=True):
    """A run's place in a search: a trial, or a final run of the winner. See docs/formats/run.md."""

    id: str  # of all that decides which trials there are, but not of their number
    seed: int  # the user's seed that it stands for; under nested, each final run has a seed of its own
    changes: dict[str, Any]  # from the default recipe, with a list or a range where trials differ
    final: bool = False
    method: Literal["grid", "random", "tpe"] = "grid"
    trial: int = 0  # from 1; in a final run, the winner's
    trials: int = 0  # in a final run: how many were tried, the failed and the stopped included
    vals: tuple[float | None, ...] = ()  # in a final run: each trial's validation score; None if it failed
    point: dict[str, Any] = {}  # the values that were drawn
    seeds: tuple[int, ...] = ()  # those that the winner gets, if not only `seed`
    bars: dict[int, float] = {}  # a trial stops at one of these epochs if its best score so far is worse

    @property
    def is_drawn(self) -> bool:
        return self.method != "grid"


class RunSpec(Frozen, frozen=True):
    """The unit of hashing, resuming and scheduling.

    `changes`, `published`, `folds` and `label` only describe it.
    """

    dataset: DatasetRef
    model: ModelRef
    settings: Settings
    seed: int
    fold: int = 0
    protocol: str = "fixed"
    recipe: str = "default"
    changes: dict[str, Any] = {}
    departures: dict[str, Any] | None = None  # the changes from `recipe`, where that is not the default
    published: Published | None = None
    folds: int = 1  # how many the protocol runs
    search: Search | None = None
    label: str | None = None  # what a study calls its row

    @property
    def is_selection(self) -> bool:
        """It is a trial: it only competes on validation, and has no test score."""
        return self.search is not None and not self.search.final

    @property
    def candidate(self) -> dict[str, Any]:
        """Its own value of each setting that is searched."""
        if self.search and self.search.is_drawn:
            return self.search.point
        own, searched = self.settings.flat(), self.search.changes if self.search else {}
        return {key: own.get(key) for key, values in searched.items() if own.get(key) != values}

    @property
    def config_id(self) -> str:
        """Shared by the runs that differ only in seed and fold."""
        search: dict[str, object] = {"search": [self.search.id, self.search.final]} if self.search else {}
        if self.search and self.search.is_drawn and not self.search.final:
            search["trial"] = self.search.trial
        return self._id_with(settings=self.settings.identity, **search)

    @property
    def row_id(self) -> str:
        """Shared by the runs behind one cell of a table, whichever candidates its folds chose."""
        return self._id_with(search=self.search.id) if self.search else self.config_id

    @property
    def run_id(self) -> str:
        return id_of({"config": self.config_id, "seed": self.seed, "fold": self.fold})

    def _id_with(self, **others: object) -> str:
        shared = {"content": self.dataset.content_id, "model": self.model, "protocol": self.protocol}
        return id_of(shared | others)

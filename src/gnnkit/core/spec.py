"""What a run is: its settings, and the ids that follow from them.

A default here is the value that runs stored before the setting existed imply. Ids leave defaults out,
so a default must never change. What a user gets without options comes from the recipes instead.
"""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from gnnkit.core.ids import id_of

Count = Annotated[int, Meta(ge=1)]
Natural = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Fraction = Annotated[float, Meta(ge=0, lt=1)]

Backend = Literal["auto", "torch", "dgl"]
Activation = Literal["relu", "leaky-relu", "elu", "gelu", "none"]
Metric = Literal["accuracy", "balanced-accuracy", "f1", "roc-auc", "mae", "rmse", "log10-mse"]

LOWER_IS_BETTER = frozenset({"mae", "rmse", "log10-mse"})


class Frozen(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class ModelSettings(Frozen):
    layers: Count = 4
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
    head: Literal["mlp", "linear", "all-layers", "none"] = "mlp"
    args: dict[str, Any] = {}  # keyword arguments of the layer, or of a network other than the stack


class OptimSettings(Frozen):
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


class TrainSettings(Frozen):
    epochs: Count = 1000
    batch_size: Count = 128
    by_size: bool = False  # a batch holds graphs of one size, and the smallest come first
    metric: Metric | None = None  # None: the dataset's own
    loss: Literal["cross-entropy", "weighted-cross-entropy", "l1", "mse"] | None = None  # None: by metric
    select: Literal["metric", "loss", "last"] = "metric"
    early_stop: Count | None = None
    backend: Backend = "auto"


class DataSettings(Frozen):
    inputs: tuple[str, ...] | None = None  # the stored node fields that the model sees; None: all
    features: tuple[str, ...] = ()  # derived ones, such as "laplacian:8"
    row_normalise: bool = False


class Settings(Frozen):
    model: ModelSettings
    optim: OptimSettings
    train: TrainSettings
    data: DataSettings

    def flat(self) -> dict[str, Any]:
        """Every setting under its dotted name, defaults included, as JSON would hold it."""
        values = {}
        for section, settings in msgspec.structs.asdict(self).items():
            for name, value in msgspec.structs.asdict(settings).items():
                if isinstance(value, dict):
                    values.update({f"{section}.{name}.{key}": each for key, each in value.items()})
                else:
                    values[f"{section}.{name}"] = value
        return msgspec.json.decode(msgspec.json.encode(values))


class DatasetRef(Frozen):
    name: str
    content_id: str
    notes: tuple[str, ...] = ()


class ModelRef(Frozen):
    """`network` and `layer` name modules of `gnnkit.models` and `gnnkit.layers`."""

    name: str
    network: str = "stack"
    layer: str | None = None
    source_id: str | None = None  # the hash of a plug-in's source


class Published(Frozen):
    mean: float
    source: str
    std: float | None = None
    rule: Literal["last", "best"] = "last"


class RunSpec(Frozen):
    """The unit of hashing, resuming and scheduling. `changes` and `published` only describe it."""

    dataset: DatasetRef
    model: ModelRef
    settings: Settings
    seed: int
    fold: int = 0
    protocol: str = "fixed"
    recipe: str = "default"
    changes: dict[str, Any] = {}
    published: Published | None = None

    @property
    def config_id(self) -> str:
        """Shared by the runs that may be averaged in one cell of a table."""
        return id_of(
            {
                "content": self.dataset.content_id,
                "model": self.model,
                "settings": self.settings,
                "protocol": self.protocol,
            }
        )

    @property
    def run_id(self) -> str:
        return id_of({"config": self.config_id, "seed": self.seed, "fold": self.fold})

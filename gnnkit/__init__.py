"""Fast, repeatable benchmarks for graph neural networks.

What is not named here or in the docs is private. Names load on first use, so `import gnnkit` is quick.
"""

from typing import Any

from gnnkit.core.lazy import LazyTable
from gnnkit.core.version import __version__

_API: LazyTable[Any] = LazyTable(
    {
        "generate": "gnnkit.datasets.generation.generate:generate",
        "load_dataset": "gnnkit.data.store:load_dataset",
        "train": "gnnkit.experiment.train:train",
        "evaluate": "gnnkit.experiment.evaluate:evaluate",
        "predict": "gnnkit.prediction.predict:predict",
        "load_model": "gnnkit.experiment.trained:load_model",
        "load_batches": "gnnkit.experiment.trained:load_batches",
        "export": "gnnkit.datasets.export.export:export",
        "report": "gnnkit.reporting.report:report",
        "sweep": "gnnkit.experiment.sweep.sweep:sweep",
        "check": "gnnkit.diagnostics.check.check:check",
        "Graph": "gnnkit.graph:Graph",
        "GraphRecord": "gnnkit.data.records:GraphRecord",
        "Context": "gnnkit.nn:Context",
        "Layer": "gnnkit.nn:Layer",
        "Model": "gnnkit.models.network:Model",
        "ModelContext": "gnnkit.models.context:ModelContext",
        "MLP": "gnnkit.nn:MLP",
        "BatchNorm": "gnnkit.nn:BatchNorm",
        "masked_mean": "gnnkit.nn:masked_mean",
        "GnnkitError": "gnnkit.core.errors:GnnkitError",
        "InputError": "gnnkit.core.errors:InputError",
        "RunFailed": "gnnkit.core.errors:RunFailed",
        "ops": "gnnkit.ops",
        "tsp": "gnnkit.tsp",
    }
)

__all__ = ["__version__", *_API]


def __getattr__(name: str) -> Any:
    if name in _API:
        return _API[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)

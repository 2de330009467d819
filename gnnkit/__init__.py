"""Fast, repeatable benchmarks for graph neural networks.

What is not named here or in the docs is private. Names load on first use, so `import gnnkit` is quick.
"""

import importlib
from typing import Any

from gnnkit.core.version import __version__

_HOMES = {
    "generate": "gnnkit.datasets.generation.generate",
    "load_dataset": "gnnkit.data.store",
    "train": "gnnkit.experiment.train",
    "evaluate": "gnnkit.experiment.evaluate",
    "predict": "gnnkit.prediction.predict",
    "report": "gnnkit.reporting.report",
    "sweep": "gnnkit.experiment.sweep.sweep",
    "check": "gnnkit.diagnostics.check.check",
    "Graph": "gnnkit.graph",
    "Context": "gnnkit.nn",
    "Layer": "gnnkit.nn",
    "MLP": "gnnkit.nn",
    "BatchNorm": "gnnkit.nn",
    "GnnkitError": "gnnkit.core.errors",
    "InputError": "gnnkit.core.errors",
    "RunFailed": "gnnkit.core.errors",
}
_MODULES = ("ops", "tsp")

__all__ = ["__version__", *_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)

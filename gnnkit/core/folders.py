"""Where datasets and runs live: the argument, else the environment, else the working folder."""

import os
from collections.abc import Iterable
from pathlib import Path

PathLike = str | os.PathLike[str]


def as_paths(given: PathLike | Iterable[PathLike]) -> list[PathLike]:
    return [given] if isinstance(given, (str, os.PathLike)) else list(given)


def data_folder(given: PathLike | None = None) -> Path:
    return Path(given or os.environ.get("GNNKIT_DATA") or "data").expanduser()


def runs_folder(given: PathLike | None = None) -> Path:
    return Path(given or os.environ.get("GNNKIT_RUNS") or "runs").expanduser()


def shipped(name: str) -> Path:
    """Data that comes with gnnkit. A wheel has it inside the package; a checkout has some of it beside."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).exists() else package.parent / name

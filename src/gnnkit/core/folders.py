"""Where datasets and runs live: the argument, else the environment, else the working folder."""

import os
from pathlib import Path

PathLike = str | os.PathLike[str]


def data_folder(given: PathLike | None = None) -> Path:
    return Path(given or os.environ.get("GNNKIT_DATA") or "data").expanduser()


def runs_folder(given: PathLike | None = None) -> Path:
    return Path(given or os.environ.get("GNNKIT_RUNS") or "runs").expanduser()

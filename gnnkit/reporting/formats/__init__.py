"""A module for each format, with a function `render(report) -> str`. Each is imported on use."""

import importlib
from pathlib import Path

from gnnkit.core.errors import InputError
from gnnkit.core.files import write_bytes
from gnnkit.core.folders import PathLike
from gnnkit.core.names import choose
from gnnkit.core.runs import RunFolder
from gnnkit.experiment.records import ENDING
from gnnkit.reporting.document import Report

_ENDINGS = {
    "table": (".txt",),
    "json": (".json",),
    "csv": (".csv",),
    "markdown": (".md", ".markdown"),
    "latex": (".tex",),
    "html": (".html", ".htm"),
}


def choose_format(name: str | None, out: PathLike | None = None, default: str = "table") -> str:
    if name is not None:
        return choose(name, _ENDINGS, "format")
    ending = Path(out or "").suffix.lower()
    return next((each for each, endings in _ENDINGS.items() if ending in endings), default)


def render(report: Report, format: str) -> str:
    return importlib.import_module(f"{__name__}.{choose_format(format)}").render(report)


def save(report: Report, format: str, path: Path) -> None:
    path = path.resolve()
    run = RunFolder(path.parent)
    if path.suffix in (".json", ".safetensors") and (run.finished or run.record_file.exists()):
        raise InputError("this could overwrite a file of the run; save the report elsewhere", path=path)
    if path.name.endswith(ENDING):
        raise InputError("this is the name of a result record; save the report under another", path=path)
    write_bytes(path, render(report, format).encode())

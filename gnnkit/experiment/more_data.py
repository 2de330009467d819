"""More of the files that a run was trained from, read as its own dataset's manifest says those were."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from gnnkit.core.errors import InputError
from gnnkit.core.folders import PathLike
from gnnkit.core.progress import log
from gnnkit.core.runs import RunFolder
from gnnkit.data.dataset import Dataset
from gnnkit.data.schema import Field
from gnnkit.datasets.generation.generate import generate
from gnnkit.datasets.generation.scoring import Scoring, describe_scoring
from gnnkit.datasets.source import find_source
from gnnkit.datasets.user.common import MIRRORED
from gnnkit.datasets.user.one_hot import may_be_one_hot
from gnnkit.experiment.own_data import own_dataset

_OF_TABLES = ("node_id", "src_id", "dst_id", "graph_id", "header", "directed")
_OWN_FILES = ("tables", "graphml", "smiles", "pyg", "dgl", "tu")


def table_settings(run: RunFolder, data_dir: PathLike | None) -> dict[str, Any]:
    """How the user told the import to read its tables, for as long as its dataset is stored."""
    with suppress(InputError):
        given = own_dataset(run.result().spec.dataset, run, data_dir).manifest.provenance.settings
        return {key: given[key] for key in _OF_TABLES if given.get(key) is not None}
    return {}


@contextmanager
def imported_for(
    runs: Sequence[RunFolder],
    files: Mapping[str, Any],
    settings: Mapping[str, Any],
    data_dir: PathLike | None,
    *,
    whole: bool,
) -> Iterator[Dataset]:
    """`files` are arguments of `generate`. The dataset lasts as long as the `with` block."""
    trained_on = {run.result().spec.dataset for run in runs}
    if len(trained_on) > 1:
        raise InputError("these runs were trained on several datasets; score those of one at a time on files")
    own = own_dataset(trained_on.pop(), runs[0], data_dir)
    made = own.manifest.provenance
    if made.source not in _OWN_FILES:
        cause = f"{own.name} was not read from your own files; generate more of it, and give --dataset"
        raise InputError(cause, path=runs[0].path)
    with TemporaryDirectory() as folder:
        more = generate(
            "tables" if made.source == "graphml" else made.source,
            **files,
            alias="files",
            target=made.options.get("target"),
            settings={**_settings_of(own, whole), **settings},
            data_dir=folder,
            warn=False,
        )
        for change in more.manifest.changes:
            if not (whole and "are split" in change) and change not in describe_scoring(more.schema):
                log.info("%s", change)
        yield more


def _settings_of(own: Dataset, whole: bool) -> dict[str, Any]:
    """A few rows may not show what a column holds, so the first import's findings are given as settings."""
    made = own.manifest.provenance
    defaults = msgspec.to_builtins(find_source(made.source).Settings())
    settings = {key: value for key, value in made.settings.items() if defaults.get(key, value) != value}
    for key in Scoring.__struct_fields__:  # the run's own count, and these rows may lack the positive class
        settings.pop(key, None)
    if "split" in defaults and whole:
        settings["split"] = "random"
    target = own.schema.targets[0]
    if "task" in defaults and not target.vocabulary:
        settings["task"] = "regression"
    elif "task" in defaults and may_be_one_hot(target):
        settings["task"] = "multi-label"
    elif made.source in ("tables", "graphml", "smiles"):
        settings["task"] = "classification"
    if made.source in ("tables", "graphml"):
        inputs = [field for field in own.schema.fields if field.role == "input"]
        settings["inputs"] = _column_names(inputs)
        settings["categories"] = _column_names([field for field in inputs if field.vocabulary])
        if whole and inputs:
            settings.pop("ignore", None)
        if MIRRORED in own.schema.fields:
            settings["directed"] = False
    elif made.source == "smiles":
        beside = own.schema.at("graph", "input")
        settings["categories"] = [
            name for field in beside if field.vocabulary for name in field.columns or ()
        ]
    return settings


def _column_names(fields: Sequence[Field]) -> list[str]:
    return [f"{field.level}s.{name}" for field in fields for name in field.columns or ()]

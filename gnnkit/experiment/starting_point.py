"""What `--init-from` adds to a request: the weights' id, and the settings that gave them their shape."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gnnkit.core.errors import InputError
from gnnkit.core.folders import PathLike
from gnnkit.core.ids import short
from gnnkit.core.names import normalise
from gnnkit.core.runs import RunFolder, RunResult, one_run
from gnnkit.core.settings import format_setting
from gnnkit.core.spec import RunSpec
from gnnkit.data.dataset import Dataset
from gnnkit.recipes.catalog import ModelEntry
from gnnkit.recipes.resolve import NETWORKS

# No weight depends on these, so they follow the new data's recipe.
_NOT_INHERITED = ("model.params", "model.dropout", "model.input_dropout", "data.max_memory")


@dataclass(frozen=True)
class StartingPoint:
    run: RunFolder
    result: RunResult

    @classmethod
    def at(cls, path: PathLike, model: ModelEntry) -> "StartingPoint":
        run = one_run(path)
        if not run.finished:
            raise InputError(
                f"--init-from needs a finished run, and this is {run.why_unfinished()}", path=path
            )
        result = run.result()
        run.verify_checkpoint("best", result)
        if result.spec.model.name != model.name:
            raise InputError(f"these are weights of {result.spec.model.name}, not of {model.name}", path=path)
        return cls(run, result)

    def settings_on(self, dataset: Dataset) -> dict[str, Any]:
        inherited = {
            key: value
            for key, value in self.result.settings.items()
            if key.startswith(("model.", "data."))
            and key not in _NOT_INHERITED
            and not _names_code(key, value)
        }
        if not dataset.schema.at("graph", "target"):
            del inherited["model.readout"]
        if (network := normalise(self.result.spec.model.network)) in NETWORKS:
            inherited["model.network"] = network
        return inherited | {"train.init_from": short(self.result.weights_id)}

    def require_its_code(self, spec: RunSpec) -> None:
        """A run's folder never causes an import, so its encodings and rewirings are not inherited."""
        given = spec.settings.flat()
        for key, value in self.result.settings.items():
            if _names_code(key, value) and not _names_code(key, given.get(key)):
                assignment = shlex.quote(f"{key}={format_setting(value)}")
                cause = f"it was trained with code of yours; name that again with --set {assignment}"
                raise InputError(cause, path=self.run.path)

    def warn_of_leaks(self, specs: Sequence[RunSpec], dataset: Dataset, data_dir: PathLike | None) -> None:
        """If the weights have already been trained on what the new runs are tested on."""
        from gnnkit.experiment.own_data import Overlap  # it needs torch

        overlap = Overlap(data_dir)
        for fold in sorted({spec.fold for spec in specs}):
            overlap.warn(self.run, self.result.spec, dataset, dataset.split(fold), "test")


def _names_code(key: str, value: object) -> bool:
    """As `my.py:heat:8` does, and `walk:16` does not."""
    return key.startswith("data.") and bool(re.search(r":\s*[^\W\d]", format_setting(value)))

"""The finished runs of one configuration, applied together."""

from collections.abc import Sequence

import numpy as np
import torch

from gnnkit.batching.inputs import prepared
from gnnkit.batching.whole import Resident
from gnnkit.core.errors import InputError
from gnnkit.core.names import choose
from gnnkit.core.progress import log
from gnnkit.core.runs import RunFolder, Which
from gnnkit.data.columns import concatenate
from gnnkit.data.dataset import Dataset
from gnnkit.data.precision import digits_for
from gnnkit.data.records import Array, GraphRecord
from gnnkit.data.schema import Field, Level, Schema
from gnnkit.graph import Graph
from gnnkit.models.network import Network
from gnnkit.plugins.naming import NamedCode
from gnnkit.prediction.embeddings import DTYPE, outputs_and_embeddings
from gnnkit.prediction.fields import Seen
from gnnkit.preprocessing.fields import as_stored
from gnnkit.preprocessing.pipeline import Pipeline
from gnnkit.recipes.catalog import list_models
from gnnkit.training.model import load_model
from gnnkit.training.runtime import repeatable

_DIGITS, _DOUBLE_DIGITS = 7, 15

Cell = str | float | None
Row = list[Cell]
Predicted = tuple[Row, bytes]  # with its embedding, if that is asked for


class Ensemble:
    """Numbers are averaged, and so are class probabilities. `spread` is the runs' sample deviation."""

    def __init__(
        self,
        runs: Sequence[RunFolder],
        device: torch.device,
        which: Which,
        code: NamedCode,
        level: str | None,
    ) -> None:
        self.runs, self.device = _one_configuration(runs), device
        result = self.runs[0].result()
        self.spec, self.settings, self.threads = result.spec, result.spec.settings, result.environment.threads
        self.margins: list[float] = []  # of each target column's interval
        self.embeds = False
        self.plugins = plugins = code.plugins_of(self.runs[0])
        self.models = [load_model(run, device, which, plugins) for run in self.runs]
        self.schema = self.models[0].header.schema
        stored = as_stored(self.schema, self.settings.data)
        self.inputs = [field for field in stored.fields if field.role == "input" or field.holds_types]
        self.pipeline = Pipeline(stored, self.settings, plugins)
        self.pipeline.expect(self.schema)
        targets: dict[str, Field] = {field.level: field for field in self.schema.targets}
        self.target = (
            targets[choose(level, targets, "level of targets")] if level else targets[max(targets, key=_rank)]
        )

    @property
    def level(self) -> Level:
        return self.target.level

    @property
    def digits(self) -> int:
        """The significant digits that show how the predictions vary."""
        fitted = self.models[0].header.statistics.targets.get(self.level)
        needed = (
            (digits_for(*each, _DIGITS) for each in zip(fitted.offset, fitted.scale, strict=True))
            if fitted
            else ()
        )
        return max([_DOUBLE_DIGITS if self.target.dtype == "float64" else _DIGITS, *needed])

    def check_graphs_from(self, dataset: Dataset | None) -> None:
        name, is_own = self.spec.model.name, dataset and dataset.content_id == self.spec.dataset.content_id
        if name in list_models() and list_models()[name].one_graph and not is_own:
            cause = f"{name} is tied to the graph that it was trained on, and takes no other"
            raise InputError(cause, path=self.runs[0].path)

    def require_one_fold(self, flag: str) -> None:
        if len({model.header.spec.fold for model in self.models}) > 1:
            raise InputError(
                f"{flag} needs the runs of one fold, since each fold trains on what another holds out; "
                f"name those, such as {self.runs[0].path}"
            )

    @property
    def seen(self) -> Seen:
        """For the inputs that the model reads, the categories that every run met."""
        read = [
            f
            for f in self.inputs
            if f.vocabulary and f.role == "input" and (f.level != "edge" or self.settings.model.edge_features)
        ]
        by_run = {
            f: [model.header.statistics.seen[f"{f.level}.{f.name}"] for model in self.models] for f in read
        }
        return {
            field: [set.intersection(*map(set, column)) for column in zip(*runs, strict=True)]
            for field, runs in by_run.items()
        }

    @property
    def headings(self) -> list[str]:
        target, headings = self.target, []
        for at, suffix in enumerate(suffixes(target)):
            headings.append(f"prediction{suffix}")
            if target.vocabulary:
                positive = target.positive_class(at)
                of_class = "" if positive is None else f"_of_{target.vocabulary[at][positive]}"
                headings.append(f"probability{suffix}{of_class}")
            if len(self.models) > 1:
                headings.append(f"spread{suffix}")
            if self.margins:
                headings += [f"lower{suffix}", f"upper{suffix}"]
        return headings

    def predict(self, records: Sequence[GraphRecord]) -> list[Predicted | None]:
        """A row under `headings` for each graph, node or stored edge; None where it is not finite."""
        graphs = self.pipeline(concatenate(records, Schema(tuple(self.inputs))))
        # A run whose kernels were refused is loaded on the reference, which then serves them all.
        backends = {model.header.spec.settings.train.backend for model in self.models}
        backend = "torch" if "torch" in backends else self.settings.train.backend
        by_run, read, scaled_by = [], [], None
        with repeatable(self.device, self.threads), torch.no_grad():
            for model in self.models:
                if model.header.statistics.inputs != scaled_by:  # each fold has its own training rows
                    scaled_by = model.header.statistics.inputs
                    scaled = prepared(graphs, scaled_by, self.settings.data)
                    batch = Resident(scaled, self.schema, self.device, backend).gather(np.arange(len(graphs)))
                outputs, embedded = self._apply(model.network, batch.graph)
                read.append(embedded)
                by_run.append(model.task.objectives[self.level].predictions(outputs))
        # Side by side, since the runs' spaces are not aligned and their mean would mean nothing.
        embeddings = torch.cat(read, dim=1).cpu().numpy().astype(DTYPE)
        stacks = [np.stack(column) for column in zip(*by_run, strict=True)]
        finite = np.all([np.isfinite(each).all(axis=(0, *range(2, each.ndim))) for each in stacks], axis=0)
        with np.errstate(invalid="ignore"):
            columns = [column for at, each in enumerate(stacks) for column in self._combined(at, each)]
        rows = zip(finite, zip(*columns, strict=True), embeddings, strict=True)
        return [(list(row), embedding.tobytes()) if good else None for good, row, embedding in rows]

    def _apply(self, network: Network, g: Graph) -> tuple[torch.Tensor, torch.Tensor]:
        if self.embeds:
            return outputs_and_embeddings(network, g, self.level)
        outputs = network(g).levels[self.level]
        return outputs, outputs[:, :0]

    def _combined(self, at: int, by_run: Array) -> list[list[Cell]]:
        columns = []
        if self.target.vocabulary:
            classes, chosen = self.target.vocabulary[at], by_run.mean(axis=0).argmax(axis=1)
            columns.append([classes[number] for number in chosen])
            # Of two classes, always the positive one's probability, so that rows can be ranked by it.
            positive = self.target.positive_class(at)
            by_run = by_run[:, np.arange(len(chosen)), chosen if positive is None else positive]
        mean, freedom = by_run.mean(axis=0), len(by_run) - 1
        # In `hypot`, no square overflows or vanishes.
        spread = [np.hypot.reduce(by_run - mean) / np.sqrt(freedom)] if freedom else []
        bounds = [mean - self.margins[at], mean + self.margins[at]] if self.margins else []
        return [*columns, *(each.tolist() for each in (mean, *spread, *bounds))]


def suffixes(target: Field) -> list[str]:
    """What tells the headings of a target's columns apart."""
    return [""] if target.width == 1 else [f"_{name}" for name in target.columns or range(target.width)]


def _rank(level: str) -> int:
    return ("link", "edge", "node", "graph").index(level)


def _one_configuration(runs: Sequence[RunFolder]) -> list[RunFolder]:
    finished = [run for run in runs if run.finished]
    if not finished:
        raise InputError(f"the run is {runs[0].why_unfinished()}", path=runs[0].path)
    specs = [run.result().spec for run in finished]
    homes = {spec.config_id: run.path.parent for spec, run in zip(specs, finished, strict=True)}
    if len(homes) > 1:
        choices = "".join(f"\n  {home}" for home in homes.values())
        raise InputError(
            f"an ensemble is the seeds of one model and one set of settings. Choose from:{choices}"
        )
    for run in runs:
        if not run.finished:
            log.warning("%s is left out, being %s", run.path, run.why_unfinished())
    return list({spec.run_id: run for spec, run in zip(specs, finished, strict=True)}.values())

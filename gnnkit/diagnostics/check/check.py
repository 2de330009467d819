"""`gnnkit.check`: tries a model on a few small graphs, for the faults that training would hide."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gnnkit.core.errors import InputError
from gnnkit.core.names import normalise
from gnnkit.core.settings import flatten
from gnnkit.data.dataset import Dataset
from gnnkit.datasets.generation.generate import generate
from gnnkit.diagnostics.check import faults, fusion, link_faults, notes
from gnnkit.diagnostics.check.subject import CPU, Subject
from gnnkit.experiment.first_batch import Trials
from gnnkit.experiment.plan import plan_runs
from gnnkit.plugins.blame import PluginFailed
from gnnkit.plugins.shelf import Shelf
from gnnkit.recipes.catalog import find_model
from gnnkit.recipes.model_classes import WHOLE
from gnnkit.training.engines.fusing import may_fuse
from gnnkit.training.runtime import repeatable

_FOR_LINKS: dict[str, Any] = {"task": "link", "link_split": [80, 10, 10], "metric": "accuracy"}
_OWN_GRAPHS = (
    "check uses graphs of its own, so a model must take its input and output sizes from ctx, "
    "or as in_channels and out_channels"
)


@dataclass(frozen=True)
class Check:
    """`passed` is None where another fault keeps it from being judged. A note never fails."""

    name: str
    passed: bool | None
    detail: str
    note: bool = False


def check(
    model: str | type, *, settings: Mapping[str, Any] | None = None, links: bool = False
) -> list[Check]:
    """Examine a plug-in or a built-in model. It needs no dataset, and leaves no file.

    With `links`, it is tried on link prediction, as a model that does nothing else always is.
    """
    entry, given, shelf = find_model(model), flatten(settings or {}), Shelf()
    if entry.source_id and entry.network != WHOLE and "model.residual" not in map(normalise, given):
        given["model.residual"] = False  # or the model could learn while going round the layer
    with tempfile.TemporaryDirectory(prefix="gnnkit-") as folder, repeatable(CPU, threads=1):
        dataset = _probe_data(Path(folder), entry.one_graph, links or entry.levels == ("link",))

        def build(more: Mapping[str, Any]) -> Subject:
            spec = plan_runs(entry, dataset, settings={**given, **more}, shelf=shelf)[0]
            plugins = entry.plugins + shelf.plugins
            if plugins:
                try:
                    Trials(cpu=True).take(spec, dataset, plugins, allow_nan=True)
                except InputError as error:
                    if entry.network == WHOLE and isinstance(error.__cause__, PluginFailed):
                        raise InputError(f"{error}\n{_OWN_GRAPHS}") from error
                    raise
            return Subject(spec, dataset, plugins)

        return list(_examine(build))


def _probe_data(folder: Path, one_graph: bool, links: bool) -> Dataset:
    catalog = folder / "catalog.toml"
    catalog.write_text('[probe]\nsource = "probe"\n')
    settings = {"one_graph": one_graph or links} | (_FOR_LINKS if links else {})
    return generate("probe", settings=settings, data_dir=folder, catalog=catalog, warn=False)


def _examine(build: Callable[[Mapping[str, Any]], Subject]) -> Iterator[Check]:
    subject = build({})
    fitted = faults.fit(subject)
    repeats = _judged("repeatable", faults.repeats, subject)
    finite = subject.see(subject.examples).finite
    obstacle = None if finite else "not judged, since the output is not finite"
    obstacle = obstacle if repeats.passed else "not judged, since the output does not repeat"

    symmetries = {"node-order": faults.ignores_node_order, "batch-leak": faults.keeps_graphs_apart}
    if of_links := subject.schema.links:
        symmetries = {
            "node-order": link_faults.ignores_node_order,
            "batch-leak": link_faults.keeps_pairs_apart,
        }
    compared = []
    for name, test in symmetries.items():
        if subject.is_tied_to_one_graph:
            compared.append(
                Check(name, True, "does not apply to a model that is tied to one graph", note=True)
            )
        else:
            compared.append(Check(name, None, obstacle) if obstacle else _judged(name, test, subject))
    is_comparable = not of_links and all(each.passed and not each.note for each in compared)
    remarks = list(_notes(subject, build)) if is_comparable and not subject.fits_beforehand else []
    if may_fuse(subject.model) and all(each.passed for each in compared):
        remarks += [Check(name, True, detail, note=True) for name, detail in fusion.describe(subject)]

    yield from compared
    # This comes after every comparison, since a NaN would stay in batch norm's statistics.
    if finite:
        yield _judged("isolated-nodes", faults.survives_isolated_nodes, subject)
    else:
        yield Check("isolated-nodes", False, "the output is NaN or infinite even where every node has edges")
    yield Check("unused-parameters", *faults.uses_its_parameters(subject, fitted))
    yield repeats
    overfits, detail = faults.overfits(fitted)
    if of_links and not subject.model.params:
        yield Check("overfit", True, "does not apply to a model that learns nothing", note=True)
    elif subject.fits_beforehand and fitted.finite and not overfits:
        yield Check(
            "overfit", True, "does not apply to a model that is fitted before its first step", note=True
        )
    else:
        yield Check("overfit", overfits, detail)
    yield from remarks


def _judged(name: str, test: Callable[[Subject], faults.Finding], subject: Subject) -> Check:
    try:
        return Check(name, *test(subject))
    except PluginFailed as error:
        return Check(name, False, str(error))


def _notes(subject: Subject, build: Callable[[Mapping[str, Any]], Subject]) -> Iterator[Check]:
    def of_edges() -> str:
        return "it uses the edges" if notes.reads_edges(subject) else "it ignores the edges"

    def of_edge_features() -> str:
        if notes.reads_edge_features(subject):
            return "it uses edge features"
        try:
            if notes.reads_edge_features(build({"model.edge_features": True})):
                return "it uses edge features once you add --set model.edge_features=true"
        except InputError:
            return "it takes no edge features"
        return "it ignores edge features"

    remarks = {
        "edges": of_edges,
        "edge-features": of_edge_features,
        "1-wl": lambda: notes.against_wl(subject),
    }
    for name, remark in remarks.items():
        try:
            yield Check(name, True, remark(), note=True)
        except PluginFailed as error:
            yield Check(name, True, f"unknown: {error}", note=True)

"""What `generate` and `info` print about a dataset."""

from pathlib import Path
from typing import Any

from gnnkit.cli.output import facts, show, show_json
from gnnkit.core.progress import log
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import PARTS
from gnnkit.data.schema import LEVELS


def summary(dataset: Dataset) -> dict[str, Any]:
    split, manifest = dataset.split(), dataset.manifest
    return {
        "name": dataset.name,
        "path": str(dataset.path),
        "content_id": dataset.content_id,
        "graphs": {**{part: len(split[part]) for part in PARTS}, "total": len(dataset)},
        "mean_nodes": manifest.nodes / len(dataset),
        "mean_edges": manifest.edges / len(dataset),
    }


def show_generated(dataset: Dataset, *, as_json: bool) -> None:
    for note in [*dataset.notes, *dataset.manifest.changes]:
        log.warning("%s", note)
    if as_json:
        show_json(summary(dataset))
    else:
        show(facts(summary(dataset)))


def show_dataset(
    dataset: Dataset, *, graph: int | None, plot: Path | None, verify: bool, as_json: bool
) -> None:
    if verify:
        dataset.verify()
    if graph is None:
        show_generated(dataset, as_json=as_json)
        return
    record = dataset.graph(graph)
    fields = {level: record.fields(level) for level in LEVELS}
    show_json({"num_nodes": record.num_nodes, "src": record.src, "dst": record.dst, **fields})

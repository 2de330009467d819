"""`gnnkit export`: a stored dataset in the files of DGL, PyG or the TU collection."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.files import replacing, write_json
from gnnkit.core.folders import PathLike
from gnnkit.core.ids import file_checksum
from gnnkit.core.names import choose
from gnnkit.data.columns import offsets_of, row_level
from gnnkit.data.dataset import Dataset
from gnnkit.data.records import PARTS, Array, GraphRecord
from gnnkit.data.schema import LEVELS, Level
from gnnkit.data.store import load_dataset
from gnnkit.datasets.export.tu import write_tu
from gnnkit.datasets.user.common import SPLIT
from gnnkit.datasets.user.saved import files
from gnnkit.datasets.user.saved.fields import MASKS
from gnnkit.datasets.user.splits import NO_PART

FORMATS = ("dgl", "pyg", "tu")


def export(
    dataset: str | Dataset, format: str, out: PathLike, *, data_dir: PathLike | None = None
) -> list[Path]:
    """Write the dataset, and return the files. `out` is a file for DGL and PyG, and a folder for TU."""
    form, path = choose(format, FORMATS, "format"), Path(out).expanduser()
    dataset = dataset if isinstance(dataset, Dataset) else load_dataset(dataset, data_dir=data_dir)
    if dataset.schema.links:
        cause = "these formats have no place for its held-out links and negatives"
        raise InputError(f"{dataset.name} cannot be exported: {cause}. In Python, dataset.split() has them")
    if path.exists() and path.is_dir() != (form == "tu"):
        wanted, found = ("folder", "file") if form == "tu" else ("file", "folder")
        raise InputError(f"--format {form} writes a {wanted}, and this is a {found}", path=path)
    if form == "tu":
        return write_tu(dataset, path)
    library, beside = files.LIBRARIES[form], files.description_path(path)
    with replacing(path) as temporary:
        library.write(list(_records(dataset, library)), temporary)
        write_json(beside, _description(dataset, file_checksum(temporary)))
    return [path, beside]


def _records(dataset: Dataset, library: files.Library) -> Iterator[GraphRecord]:
    """Under the library's keys, without text, and with fold 0 as `split` or as masks."""
    schema, split = dataset.schema, dataset.split()
    counts = {"node": dataset.node_counts, "edge": dataset.edge_counts, "graph": np.ones(len(dataset), int)}
    offsets = offsets_of(counts[split.level])
    parts = np.full(offsets[-1], NO_PART)
    for number, part in enumerate(PARTS):
        parts[split[part]] = number
    for index in range(len(dataset)):
        record = dataset.graph(index)
        fields: dict[Level, dict[str, Array]] = {level: {} for level in LEVELS}
        for field in schema.fields:
            if field.dtype != "str":
                values = record.fields(field.level)[field.name]
                # Embeddings and losses take their categories as int64.
                values = values.astype(np.int64) if field.vocabulary else values
                fields[row_level(field)][library.key_of(field, schema)] = values
        own = parts[offsets[index] : offsets[index + 1]]
        masks = {key: own == number for number, key in enumerate(MASKS)}
        fields[split.level] |= {SPLIT: own[0, ...]} if split.level == "graph" else masks
        yield GraphRecord(record.num_nodes, record.src, record.dst, *fields.values())


def _description(dataset: Dataset, checksum: str) -> files.Description:
    splits = [dataset.split(fold) for fold in range(dataset.folds)]
    texts = {
        files.text_key(field): [
            dataset.graph(index).fields(field.level)[field.name].ravel().tolist()
            for index in range(len(dataset))
        ]
        for field in dataset.schema.fields
        if field.dtype == "str"
    }
    folds = [(split.train.tolist(), split.val.tolist(), split.test.tolist()) for split in splits]
    return files.Description(
        sha256=checksum, schema=dataset.schema, split_level=splits[0].level, folds=folds, texts=texts
    )

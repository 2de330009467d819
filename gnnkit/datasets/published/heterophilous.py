"""The graphs of Platonov et al. (2023), whose ten splits become folds."""

import io
from collections.abc import Iterator

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data.catalog import Entry
from gnnkit.data.records import PARTS, Array, GraphRecord, Split
from gnnkit.data.schema import Field, Schema, numbered
from gnnkit.datasets.source import Remarks, Request, StreamedPlan
from gnnkit.datasets.upstream_pickles import categories, expecting_layout
from gnnkit.files.archives import Archive, Limits, Member, explaining_damage

VERSION = 1
OPTIONS = {"source"}

_URL = "https://github.com/yandex-research/heterophilous-graphs/raw/main/data/{name}"
_ARRAYS = ("node_features", "node_labels", "edges", *(f"{part}_masks" for part in PARTS))


class Settings(Limits, frozen=True):
    directed: bool = False


def _arrays_in(member: Member) -> dict[str, Array]:
    with explaining_damage(member), expecting_layout(member, "the file"):
        file = np.lib.npyio.NpzFile(io.BytesIO(member.read()))
        assert file.zip is not None
        member.limits.check_unpacked(sum(each.file_size for each in file.zip.infolist()), member)
        if missing := [name for name in _ARRAYS if name not in file]:
            held = ", ".join(file) or "no arrays"
            raise InputError(f"it has no {', '.join(missing)}; it holds {held}", path=str(member))
        return {name: file[name] for name in _ARRAYS}


def _read(archive: Archive, name: str, entry: Entry) -> tuple[Member, dict[str, Array]]:
    """A lone file may have been renamed, so its size tells whether it is the one that is wanted."""
    if member := archive.find(name):
        return member, _arrays_in(member)
    if len(lone := archive.matching("*.npz")) == 1:
        arrays = _arrays_in(lone[0])
        same_size = not entry.published or arrays["node_labels"].size == entry.published.mean_nodes
        # The two files of a filtered set have the same nodes.
        if same_size and ("_directed" in lone[0].name) == ("_directed" in name):
            return lone[0], arrays
    raise archive.lacks(name)


def _check_shapes(arrays: dict[str, Array]) -> None:
    nodes, folds = arrays["node_labels"].size, len(np.atleast_1d(arrays["train_masks"]))
    wanted = {"node_labels": (nodes,), "node_features": (nodes, None), "edges": (None, 2)}
    for name in _ARRAYS:
        shape, sizes = arrays[name].shape, wanted.get(name, (folds, nodes))
        if len(shape) != len(sizes) or any(
            n not in (None, size) for n, size in zip(sizes, shape, strict=True)
        ):
            said = ", ".join("any" if n is None else str(n) for n in sizes)
            raise ValueError(f"{name} has the shape {list(shape)}, not [{said}]")


class SplitTenWays(StreamedPlan):
    def __init__(self, member: Member, arrays: dict[str, Array], *, directed: bool) -> None:
        with expecting_layout(member, "the file"):
            _check_shapes(arrays)
            x = arrays["node_features"].astype(np.float32)
            y = categories(arrays["node_labels"], len(x), "the label")
            listed = categories(arrays["edges"], len(x), "node")
            masks = [categories(arrays[f"{part}_masks"], 2, f"in {part}_masks,") for part in PARTS]
            classes = int(y.max()) + 1
        self.own_splits = [
            Split(np.flatnonzero(train), np.flatnonzero(val), np.flatnonzero(test), "node")
            for train, val, test in zip(*masks, strict=True)
        ]
        edges = listed if directed else np.concatenate([listed, listed[:, ::-1]])
        src, dst = np.divmod(np.unique(edges[:, 0] * len(x) + edges[:, 1]), len(x))
        if not directed:
            self.own_remarks = Remarks(
                changes=[f"Stored each of the {len(listed):,} edges in both directions."]
            )
        self.record = GraphRecord(len(x), src, dst, {"x": x, "y": y})
        self.schema = Schema(
            (
                Field("x", "node", "input", "float32", x.shape[1:]),
                Field("y", "node", "target", "int64", vocabulary=numbered(classes)),
            ),
            metric="roc-auc" if classes == 2 else "accuracy",
        )

    def graphs(self) -> Iterator[GraphRecord]:
        yield self.record


def plan(request: Request[Settings]) -> SplitTenWays:
    entry, directed = request.entry, request.settings.directed
    stem = entry.variant or entry.name.replace("-", "_")
    name = f"{stem}_directed.npz" if directed and stem.endswith("_filtered") else f"{stem}.npz"
    archive = request.files(entry.urls or [_URL.format(name=name)])
    return SplitTenWays(*_read(archive, name, entry), directed=directed)

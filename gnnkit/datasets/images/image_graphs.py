"""What the superpixel sources share: their settings, their schema, and a plan over a file of images."""

import importlib.metadata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.seeds import stream
from gnnkit.data.records import PARTS, Array, GraphRecord, Split
from gnnkit.data.schema import Field, Schema
from gnnkit.data.splits import Counts
from gnnkit.datasets.images import slic
from gnnkit.datasets.source import IndexedPlan, Remarks, Request
from gnnkit.files.archives import Limits

Segments = Annotated[int, msgspec.Meta(ge=1, le=5000)]
Compactness = Annotated[float, msgspec.Meta(gt=0)]


class SlicSettings(Limits, frozen=True):
    max_nodes: Segments = 150
    first_request: Segments | None = None  # by default, in the benchmark's ratio to max_nodes
    compactness: Compactness | None = None  # by default, the benchmark's for grey or for colour


def superpixel_schema(channels: int, classes: Sequence[str]) -> Schema:
    columns = (*(["grey"] if channels == 1 else ["red", "green", "blue"]), "row", "column")
    return Schema(
        (
            Field("x", "node", "input", "float32", (len(columns),), columns=columns),
            Field("x", "edge", "input", "float32", (1,)),
            Field("y", "graph", "target", "int64", vocabulary=(tuple(classes),)),
        ),
        metric="accuracy",
    )


def superpixel_graph(colours: Array, positions: Array, label: int) -> GraphRecord:
    src, dst, weights = slic.neighbour_edges(positions)
    node, edge = {"x": np.hstack([colours, positions])}, {"x": weights[:, np.newaxis]}
    return GraphRecord(len(positions), src, dst, node, edge, {"y": np.array(label)})


class Images:
    """Labelled 8-bit images in a scratch file, so that no process holds them all."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "pixels"
        self.labels: list[int] = []
        self._places: list[tuple[int, tuple[int, ...]]] = []

    def __len__(self) -> int:
        return len(self.labels)

    def extend(self, pixels: Array, labels: Sequence[int]) -> None:
        """`pixels` is images by rows by columns by channels."""
        with self.path.open("ab") as file:
            shape, size = pixels.shape[1:], int(np.prod(pixels.shape[1:]))
            self._places += [(file.tell() + number * size, shape) for number in range(len(pixels))]
            file.write(pixels.tobytes())
        self.labels += labels

    def __getitem__(self, number: int) -> Array:
        offset, shape = self._places[number]
        return np.fromfile(self.path, np.uint8, int(np.prod(shape)), offset=offset).reshape(shape)


class ImageGraphs(IndexedPlan):
    """The images that `split` names, in their own order."""

    def __init__(
        self, request: Request[Any], images: Images, schema: Schema, split: Split, remarks: Remarks
    ) -> None:
        super().__init__(schema, Counts.of(split))
        self.images, self.seed, self.own_remarks = images, request.seed, remarks
        self.chosen = np.sort(np.concatenate([split[part] for part in PARTS]))
        train, val, test = (np.searchsorted(self.chosen, np.sort(split[part])) for part in PARTS)
        self.own_splits = [Split(train, val, test)]
        self.channels = schema.fields[0].width - 2
        settings: SlicSettings = request.settings
        ratio, compactness = (95 / 75, 0.25) if self.channels == 1 else (200 / 150, 10.0)
        self.recipe: dict[str, Any] = {
            "max_nodes": settings.max_nodes,
            "first_request": settings.first_request or round(ratio * settings.max_nodes),
            "compactness": settings.compactness or compactness,
        }

    def graph(self, index: int) -> GraphRecord:
        number = self.chosen[index]
        pixels = self.images[number]
        image = np.broadcast_to(pixels, (*pixels.shape[:2], self.channels)) / 255
        colours, positions = slic.describe_segments(image, slic.segment(image, **self.recipe))
        order = stream(self.seed, "node order", number).permutation(len(colours))
        return superpixel_graph(colours[order], positions[order], self.images.labels[number])

    def fingerprint(self) -> Mapping[str, Any]:
        return {"scikit-image": importlib.metadata.version("scikit-image"), **self.recipe}


def benchmark_split(request: Request[Any], train_images: int, test_images: int) -> tuple[Split, Remarks]:
    """Validation is the first of the training images, as in the benchmark. Test images come last."""
    full, notes = request.entry.counts or Counts(8, 1, 1), []
    if not test_images:
        held = full.dividing(train_images)
        notes.append(
            f"The files have no test part, so their {train_images} images were split {held.train}/{held.val}/"
            f"{held.test}. Scores are not comparable with published ones."
        )
    elif train_images < 2:
        raise InputError(f"{train_images} training images are too few to leave one for validation")
    else:
        val = max(1, round(train_images * full.val / (full.train + full.val)))
        held = Counts(train_images - val, val, test_images)
    counts = request.counts(held)
    split = Split(
        held.val + np.arange(counts.train),
        np.arange(counts.val),
        held.val + held.train + np.arange(counts.test),
    )
    return split, Remarks(notes=notes)

"""CIFAR-10's images as superpixel graphs, from the archive's binary or Python version."""

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.data.records import Array
from gnnkit.datasets.images.image_graphs import (
    ImageGraphs,
    Images,
    SlicSettings,
    benchmark_split,
    superpixel_schema,
)
from gnnkit.datasets.source import Request
from gnnkit.datasets.upstream_pickles import categories, expecting_layout
from gnnkit.files.archives import Archive, Member
from gnnkit.files.pickles import load_pickle

VERSION = 1
OPTIONS = {"n", "seed", "source"}
Settings = SlicSettings

CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
_PLANES = (3, 32, 32)
_ENTRY_BYTES = 1 + 3 * 32 * 32


def read_batch(member: Member) -> tuple[Array, Array]:
    """Pixels as images by rows by columns by channels, and labels."""
    with expecting_layout(member, "the batch"):
        if member.name.lower().endswith(".bin"):
            content = member.read()
            if len(content) % _ENTRY_BYTES:
                raise InputError(f"it is cut short in image {len(content) // _ENTRY_BYTES}", path=str(member))
            entries = np.frombuffer(content, np.uint8).reshape(-1, _ENTRY_BYTES)
            labels, pixels = entries[:, 0], entries[:, 1:]
        else:
            batch = load_pickle(member)
            labels, pixels = batch["labels"], batch["data"].astype(np.uint8, casting="safe")
        return np.moveaxis(pixels.reshape(len(labels), *_PLANES), 1, -1), categories(
            labels, len(CLASSES), "label"
        )


def _add_batches(images: Images, archive: Archive, names: list[str]) -> int:
    before = len(images)
    for name in names:
        if member := archive.find(f"{name}.bin") or archive.find(name):
            pixels, labels = read_batch(member)
            images.extend(pixels, labels.tolist())
    return len(images) - before


def plan(request: Request[SlicSettings]) -> ImageGraphs:
    archive, images = request.files(), Images(request.scratch)
    train = _add_batches(images, archive, [f"data_batch_{number}" for number in range(1, 6)])
    if not train:
        raise archive.lacks("data_batch_1.bin")
    test = _add_batches(images, archive, ["test_batch"])
    return ImageGraphs(request, images, superpixel_schema(3, CLASSES), *benchmark_split(request, train, test))

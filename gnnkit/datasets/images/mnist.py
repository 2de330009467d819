"""MNIST's digits as superpixel graphs, from the original IDX files."""

import hashlib
import math
import struct
from collections.abc import Iterator

import numpy as np

from gnnkit.core.errors import InputError
from gnnkit.core.ids import file_checksum
from gnnkit.data.records import Array
from gnnkit.data.schema import numbered
from gnnkit.datasets.images.image_graphs import (
    ImageGraphs,
    Images,
    Segments,
    SlicSettings,
    benchmark_split,
    superpixel_schema,
)
from gnnkit.datasets.source import Remarks, Request
from gnnkit.files.archives import Archive, Member

VERSION = 1
OPTIONS = {"n", "seed", "source"}

CLASSES = numbered(10)[0]
_BLOCK = 1000
_PIXELS_SHA256 = "5b92582eb909c82a9bfefcd44acbe9233be3eb5b419a44cf211022ad2bf4bf96"
_LABELS_SHA256 = "671ff9d70b4811116d55c3dd479efa7a981e2e62753ef7a6d5c15fea81e63d27"


class Settings(SlicSettings, frozen=True):
    max_nodes: Segments = 75


def read_idx(member: Member, dimensions: int) -> Iterator[Array]:
    """An IDX file of bytes, in blocks along its first dimension."""
    with member.open() as stream:
        header = stream.read(4 + 4 * dimensions)
        if len(header) < 4 + 4 * dimensions or header[:4] != bytes([0, 0, 8, dimensions]):
            raise InputError(f"not an IDX file of bytes in {dimensions} dimensions", path=str(member))
        count, *shape = struct.unpack(f">{dimensions}I", header[4:])
        size = math.prod(shape)
        if not count * size:
            raise InputError("it holds nothing", path=str(member))
        member.limits.check_unpacked(count * size, member)
        for start in range(0, count, _BLOCK):
            wanted = min(_BLOCK, count - start) * size
            content = stream.read(wanted)
            if len(content) < wanted:
                cause = f"it is cut short after {start + len(content) // size} of its {count} items"
                raise InputError(cause, path=str(member))
            yield np.frombuffer(content, np.uint8).reshape(-1, *shape)
        if stream.read(1):
            raise InputError(f"it holds more than the {count} items that its header states", path=str(member))


def _file(archive: Archive, stem: str, kind: str) -> Member:
    """Unpacked copies often have a dot before the kind."""
    return archive.find(f"{stem}.{kind}-ubyte") or archive.require(f"{stem}-{kind}-ubyte")


def _add_part(images: Images, archive: Archive, part: str) -> int:
    pictures, labelling = _file(archive, f"{part}-images", "idx3"), _file(archive, f"{part}-labels", "idx1")
    labels = np.concatenate(list(read_idx(labelling, 1)))
    for item in np.flatnonzero(labels >= len(CLASSES))[:1]:
        raise InputError(f"item {item} has label {labels[item]}, which is no digit", path=str(labelling))
    count = 0
    for block in read_idx(pictures, 3):
        images.extend(block[..., np.newaxis], labels[count : count + len(block)].tolist())
        count += len(block)
    if count != len(labels):
        raise InputError(f"it has {len(labels)} labels for {count} images", path=str(labelling))
    return count


def plan(request: Request[Settings]) -> ImageGraphs:
    archive, images = request.files(), Images(request.scratch)
    train = _add_part(images, archive, "train")
    test = _add_part(images, archive, "t10k") if archive.matching("t10k-*") else 0
    split, remarks = benchmark_split(request, train, test)
    # Fashion-MNIST and its kin come in files of the same names and sizes.
    is_mnist = file_checksum(images.path) == _PIXELS_SHA256
    if not is_mnist:
        remarks = Remarks(notes=remarks.notes or ["These images are not MNIST's own 70,000."])
    elif hashlib.sha256(bytes(images.labels)).hexdigest() != _LABELS_SHA256:
        is_mnist, remarks = False, Remarks(notes=["These labels are not MNIST's own."])
    graphs = ImageGraphs(request, images, superpixel_schema(1, CLASSES), split, remarks)
    graphs.standard = is_mnist
    return graphs

"""The user's images as superpixel graphs: `CLASS/image.png`, or `train/CLASS/image.png` and so on."""

import io
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from PIL import Image, ImageOps

from gnnkit.core.errors import InputError
from gnnkit.core.progress import track
from gnnkit.data.records import PARTS, Array, Split
from gnnkit.data.splits import Counts, stratified_order
from gnnkit.datasets.images.image_graphs import ImageGraphs, Images, SlicSettings, superpixel_schema
from gnnkit.datasets.source import Remarks, Request
from gnnkit.datasets.user.splits import RATIO, SPELLINGS
from gnnkit.files.archives import Archive, Member

VERSION = 2
OPTIONS = {"n", "seed", "source", "skip_invalid"}

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_ENDINGS = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
_PART_FOLDERS = {word: PARTS[number] for word, number in SPELLINGS.items()}


class Settings(SlicSettings, frozen=True):
    max_side: Annotated[int, msgspec.Meta(ge=2)] = 128  # a larger image is scaled down to this


def read_image(member: Member, max_side: int) -> tuple[Array, bool]:
    """Rows by columns by 1 or 3 channels, upright and over white; and whether it was scaled down."""
    try:
        image: Image.Image = ImageOps.exif_transpose(Image.open(io.BytesIO(member.read()), formats=_FORMATS))
    except Image.UnidentifiedImageError:
        raise InputError("not an image", path=str(member)) from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the image: {error}", path=str(member)) from error
    if image.mode == "F":
        raise InputError("its pixels are floating-point numbers of no fixed range", path=str(member))
    if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8, not scale them
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert(
        "RGB"
    )
    too_large = max(image.size) > max_side
    image.thumbnail((max_side, max_side), Image.Resampling.LANCZOS)
    pixels = np.asarray(image)
    return (pixels[..., :1] if (pixels == pixels[..., :1]).all() else pixels), too_large


def _image_files(archive: Archive, changes: list[str]) -> list[Member]:
    members = sorted(archive.members, key=lambda member: member.path)
    found = [member for member in members if member.name.lower().endswith(_ENDINGS)]
    if not found:
        raise archive.lacks("images")
    if others := [member for member in members if not member.name.lower().endswith(_ENDINGS)]:
        changes.append(
            f"Passed over {len(others)} files that are not named as images, such as {others[0].path}."
        )
    deepest = max(found, key=lambda member: len(member.path.parts))
    for member in found:
        if len(member.path.parts) < max(len(deepest.path.parts), 2):
            beside = f", as deep as {deepest.path} is" if member is not deepest else ""
            raise InputError(f"each image must be in a folder that names its class{beside}", path=str(member))
    return found


def _classes(members: list[Member], source: Path | None) -> list[str]:
    """The names of the images' own folders, unless the folders above leave their meaning in doubt."""
    classes = sorted({member.path.parent.name for member in members})
    above = sorted({member.path.parent.parent for member in members})
    if len(classes) < 2:
        raise InputError(f"it has only the class {classes[0]!r}; give each class a folder", path=source)
    if all(name.lower() in _PART_FOLDERS for name in classes):
        doubt = f"its classes would be {', '.join(map(repr, classes))}, which name parts"
    elif len(above) > 1 and not any(folder.name.lower() in _PART_FOLDERS for folder in above):
        doubt = f"both {above[0]} and {above[1]} hold folders of images, and neither names a part"
    else:
        return classes
    raise InputError(f"{doubt}; use CLASS/image.png, or train/CLASS/image.png and test/ alike", path=source)


def _split(request: Request[Settings], members: list[Member], labels: Array) -> Split:
    parts = np.array([_PART_FOLDERS.get(member.path.parent.parent.name.lower(), "") for member in members])
    order = stratified_order(labels, request.seed, "split")
    if not any(parts):
        held = RATIO.dividing(len(members))
        test, val, train = np.split(order, [held.test, held.test + held.val])
    else:
        for number in np.flatnonzero(parts == "")[:1]:
            raise InputError(
                "other images are under train, val or test, but not this one", path=str(members[number])
            )
        train, val, test = (order[parts[order] == part] for part in PARTS)
        if not len(val):
            val, train = np.split(train, [max(1, len(train) // 9)])
        if not (len(train) and len(test)):
            raise InputError(
                "with folders for the parts, both train and test need images", path=request.source
            )
    counts = request.counts(Counts(len(train), len(val), len(test)))
    return Split(train[: counts.train], val[: counts.val], test[: counts.test])


def plan(request: Request[Settings]) -> ImageGraphs:
    changes: list[str] = []
    members, side = _image_files(request.files(), changes), request.settings.max_side
    classes = _classes(members, request.source)
    images, kept, scaled, channels = Images(request.scratch), [], 0, 1
    with track("reading images", len(members)) as tracker:
        for member in members:
            tracker.advance()
            try:
                pixels, too_large = read_image(member, side)
            except InputError as error:
                if not request.skip_invalid:
                    raise InputError(
                        f"{error.cause}; --skip-invalid leaves it out", path=error.path
                    ) from error
                changes.append(f"Skipped {error}")
                continue
            images.extend(pixels[np.newaxis], [classes.index(member.path.parent.name)])
            kept.append(member)
            scaled, channels = scaled + too_large, max(channels, pixels.shape[-1])
    if scaled:
        changes.append(f"Scaled {scaled} images down to {side} pixels a side; --set max_side=N changes that.")
    split = _split(request, kept, np.array(images.labels))
    return ImageGraphs(request, images, superpixel_schema(channels, classes), split, Remarks(changes=changes))

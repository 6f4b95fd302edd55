"""Bringing pictures of any size and colour mode to one shape."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile, ImageOps

from keras_softtree.data.schema import Schema
from keras_softtree.data.store import RowStore
from keras_softtree.errors import InputError

MAX_NATURAL_SIDE = 96

FEWEST_DEEP_LEVELS = 4096
"""Cameras and scanners put 8, 10 or 12 bits into 16-bit files, and nothing in the file says so."""
UNCLEAR_DEPTH = (
    f"the pixels use under {FEWEST_DEEP_LEVELS:,} of the 65,536 levels of a 16-bit file, so the "
    "value of white is unclear. Stretch them to the full range, or save them with 8 bits."
)
DEEP_COLOUR_KEY = "a 16-bit picture with one transparent colour. Save it with an alpha channel."

_MANY_FILES = 20

# HEIC is listed so that such a photo is named as unreadable, not skipped as a stray file.
SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".avif", ".heic", ".heif"),
}
# Pillow goes by content, not by suffix, and some of its other formats run outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_GREY_MODES = ("1", "L", "LA", "I", "F")


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the image {path}: {error}") from error


def file_shape(path: Path) -> tuple[int, int, int]:
    """Height, width and channels of a file as stored, from its header."""
    with _opened(path) as image:
        return image.height, image.width, 1 if image.mode.split(";")[0] in _GREY_MODES else 3


def natural_shape(
    shapes: Sequence[tuple[int, ...]], largest: tuple[int, int] | None
) -> tuple[int, int, int]:
    """The median size, shrunk to fit, in colour if any picture is.

    Each side fits its part of `largest`. Without that, the proportions stay, up to a side of
    `MAX_NATURAL_SIDE`.
    """
    sizes = np.median([shape[:2] for shape in shapes], axis=0)
    sizes = np.minimum(sizes, largest or sizes * (MAX_NATURAL_SIDE / sizes.max()))
    height, width = np.maximum(1, np.rint(sizes))
    return int(height), int(width), 3 if any(shape[2] >= 3 for shape in shapes) else 1


def draft_side(shape: tuple[int, ...]) -> int:
    """The smallest side that a large JPEG is decoded at. At twice the size, shrinking is smooth."""
    return 2 * max(shape[:2])


def read_file(
    path: Path, shape: tuple[int, ...], draft: bool
) -> tuple[np.ndarray, tuple[int, int] | None]:
    """The pixels and, for a file of more than 8 bits, its lowest and highest level of 65,535."""
    with _opened(path) as image:
        if draft:
            image.draft(None, (draft_side(shape),) * 2)
        stored_as = str(image.tile[0].args) if image.tile else ""  # Loading forgets it.
        is_deep = image.mode[0] == "I" or bool(re.search(r";16[BLN]", stored_as))
        if (key := image.info.get("transparency")) is not None:
            if is_deep:
                raise ValueError(DEEP_COLOUR_KEY)
            # Pillow stretches 2-bit and 4-bit grey to 8 bits, but not the transparent level.
            if key in range(top := {"L;2": 3, "L;4": 15}.get(stored_as, 0)):
                image.info["transparency"] = key * 255 // top
        return fit(ImageOps.exif_transpose(image), shape), _levels(image) if is_deep else None


def _levels(image: Image.Image) -> tuple[int, int]:
    if image.mode[0] == "I":
        values = np.asarray(image)
        return int(values.min()), int(values.max())
    high_bytes = np.asarray(image.convert("RGB"))  # Pillow keeps no more of 16-bit colour.
    return 256 * int(high_bytes.min()), 256 * int(high_bytes.max()) + 255


def check_depth(levels: Mapping[Path, tuple[int, int]]) -> None:
    """Refuse 16-bit files that would all be read as nearly black or, if many, as one grey."""
    if not levels:
        return
    lows, highs = zip(*levels.values(), strict=True)
    used = max(highs) - (min(lows) if len(levels) >= _MANY_FILES else 0)
    if 0 < used < FEWEST_DEEP_LEVELS:
        others = f" and {len(levels) - 1:,} more like it" if len(levels) > 1 else ""
        raise InputError(f"Cannot read the image {min(levels)}{others}: {UNCLEAR_DEPTH}")


def fit(image: Image.Image, shape: tuple[int, ...]) -> np.ndarray:
    """Eight-bit pixels of `shape`: resized, and composited on white where transparent."""
    height, width, channels = shape
    if image.mode[0] in "IF":  # Pillow's own conversion would clip at 255.
        values = np.asarray(image, np.float64)
        top = 1 if image.mode == "F" else 65535
        if not (values.min() >= 0 and values.max() <= top):
            raise ValueError(f"its pixels are not all between 0 and {top}")
        image = Image.fromarray(np.rint(values * 255 / top).astype(np.uint8))
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    image = image.convert("L" if channels == 1 else "RGB")
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)).reshape(shape)


def store_pictures(chunks: Iterable[np.ndarray], count: int, schema: Schema) -> RowStore:
    shape, top = schema.input_shape, schema.pixel_max or 255
    if top == 255:
        return RowStore(chunks, count, shape, np.uint8)
    return RowStore((chunk * (top / 255) for chunk in chunks), count, shape, np.float32)

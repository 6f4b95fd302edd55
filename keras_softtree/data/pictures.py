"""Bringing pictures of any size and colour mode to one shape."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from keras_softtree.data.store import RowStore
from keras_softtree.errors import InputError

MAX_NATURAL_SIDE = 96

# HEIC is listed so that such a photo is named as unreadable, not passed over as a stray file.
SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".avif", ".heic", ".heif"),
}
# Pillow goes by content, not by suffix, and some of its other formats run outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_GREY_MODES = ("1", "L", "LA", "I", "F")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the image {path}: {error}") from error


def file_shape(path: Path) -> tuple[int, int, int]:
    """Height, width and channels of a file as stored, from its header."""
    with _opened(path) as image:
        return image.height, image.width, 1 if image.mode.split(";")[0] in _GREY_MODES else 3


def natural_shape(shapes: Sequence[tuple[int, ...]]) -> tuple[int, int, int]:
    """The median size, shrunk to `MAX_NATURAL_SIDE`, in colour if any picture is."""
    sizes = np.median([shape[:2] for shape in shapes], axis=0)
    height, width = np.maximum(1, np.rint(sizes * min(1, MAX_NATURAL_SIDE / sizes.max())))
    return int(height), int(width), 3 if any(shape[2] >= 3 for shape in shapes) else 1


def read_file(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    with _opened(path) as image:
        return fit(ImageOps.exif_transpose(image), shape)


def fit(image: Image.Image, shape: tuple[int, ...]) -> np.ndarray:
    """Eight-bit pixels of `shape`: stretched to its size, and laid on white where transparent."""
    height, width, channels = shape
    if image.mode[0] in "IF":  # Pillow's own conversion would clip at 255.
        values = np.asarray(image, np.float64)
        white = 1 if image.mode == "F" else 65535
        if not (values.min() >= 0 and values.max() <= white):
            raise ValueError(f"its pixels are not all between 0 and {white}")
        image = Image.fromarray(np.rint(values * 255 / white).astype(np.uint8))
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    image = image.convert("L" if channels == 1 else "RGB")
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)).reshape(shape)


def store_pictures(
    chunks: Iterable[np.ndarray], count: int, shape: tuple[int, ...], white: float
) -> RowStore:
    if white == 255:
        return RowStore(chunks, count, shape, np.uint8)
    return RowStore((chunk * (white / 255) for chunk in chunks), count, shape, np.float32)

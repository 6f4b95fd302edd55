"""A SavedModel gives a picture the pixels that training saw, or refuses it."""

import io
import struct
import zlib
from functools import cache

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from PIL import Image, PngImagePlugin

from keras_softtree import InputError
from keras_softtree.data import Schema, load_inputs
from keras_softtree.formats.decoding import decode_pictures
from tests.data.test_images import VARIANTS

CHANNELS = {"grey": (0, 1), "rgb": (2, 3), "palette": (3, 1), "grey-alpha": (4, 2), "rgba": (6, 4)}


def png(kind, bits, transparent=False, levels=None):
    """Pillow cannot write every kind that the format has."""
    random, (code, channels) = np.random.default_rng(0), CHANNELS[kind]
    values = random.integers(0, levels or 2**bits, (8, 8 * channels))
    values[0, 0] = 1
    digits = values[..., None] >> np.arange(bits)[::-1] & 1
    rows = np.pad(np.packbits(digits.reshape(8, -1), axis=1), ((0, 0), (1, 0)))
    chunks = {b"IHDR": struct.pack(">IIBBBBB", 8, 8, bits, code, 0, 0, 0)}
    if kind == "palette":
        chunks[b"PLTE"] = random.bytes(3 * 2**bits)
    if transparent:
        key = values[0, :channels].astype(">u2").tobytes()
        chunks[b"tRNS"] = random.bytes(2**bits) if kind == "palette" else key
    chunks |= {b"IDAT": zlib.compress(rows.tobytes()), b"IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks.items()
    )


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def photo(format="JPEG", size=(50, 33), **options):
    coarse = np.random.default_rng(0).integers(0, 256, (14, 15, 3), dtype=np.uint8)
    return saved(Image.fromarray(coarse).resize(size), format, **options)


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112], tags.endian = orientation, "<" if orientation % 2 else ">"
    return tags


def text(key, value, **options):
    (info := PngImagePlugin.PngInfo()).add_itxt(key, value, **options)
    return info


def variant(name):
    image, options = VARIANTS[name]()
    return saved(image, "PNG" if name.lower().endswith("png") else "JPEG", **options)


XMP = '<x tiff:Orientation="6"/>'
# An empty first directory, and then the thumbnail's, which is turned.
THUMBNAIL_EXIF = b"Exif\0\0MM\0*" + struct.pack(">IHIHHHIHHI", 8, 0, 14, 1, 0x0112, 3, 1, 6, 0, 0)
ACCEPTED = {
    **{name: variant(name) for name in VARIANTS if name.lower().endswith(("png", "jpg", "jpeg"))},
    **{
        f"{kind} {bits} {transparent}": png(kind, bits, transparent)
        for kind, depths in (("grey", (1, 2, 4, 8)), ("palette", (1, 2, 4, 8)), ("rgb", (8,)))
        for bits in depths
        for transparent in (False, True)
    },
    **{f"{kind} 16": png(kind, 16) for kind in CHANNELS if kind != "palette"},
    **{f"{kind} 8": png(kind, 8) for kind in ("grey-alpha", "rgba")},
    **{f"turn {turn}": photo(exif=exif(turn)) for turn in range(1, 9)},
    **{f"png turn {turn}": photo("PNG", exif=exif(turn)) for turn in (5, 6)},
    **{f"side {side}": photo(size=(side + 21, side), exif=exif(6)) for side in (47, 48, 99, 403)},
    "progressive": photo(progressive=True),
    "xmp": photo(xmp=XMP.encode()),
    "png xmp": photo("PNG", pnginfo=text("XML:com.adobe.xmp", XMP)),
    "turned thumbnail": photo(exif=THUMBNAIL_EXIF),
    "turned picture appended": photo() + photo(exif=exif(6)),
}
UNCLEAR = {
    "12 bits": (png("grey", 16, levels=4096), "white is unclear"),
    "8 bits of colour": (png("rgb", 16, levels=256), "white is unclear"),
    "colour key": (png("rgb", 16, True), "one transparent colour"),
}
REFUSED = {
    **UNCLEAR,
    **{format: (photo(format), "not a PNG or a JPEG") for format in ("BMP", "GIF", "WEBP")},
    "empty": (b"", "not a PNG or a JPEG"),
    "packed": (photo("PNG", pnginfo=text("XML:com.adobe.xmp", XMP, zip=True)), "packed text"),
}
GREY = Schema((8, 12, 1), 255, ("a", "b"), 2)
COLOUR = Schema((11, 7, 3), 255, ("a", "b"), 2, jpeg_draft=False)


@cache
def server(schema):
    spec = tf.TensorSpec((None,), tf.string)
    return tf.function(lambda files: decode_pictures(files, schema), [spec], autograph=False)


@pytest.mark.parametrize("name", ACCEPTED)
def test_the_server_decodes_pictures_as_training_does(name, tmp_path):
    (path := tmp_path / "picture.png").write_bytes(ACCEPTED[name])
    for schema in (GREY, COLOUR):
        assert_allclose(
            server(schema)([ACCEPTED[name]]), load_inputs(path, schema).inputs(), atol=1
        )


@pytest.mark.parametrize("name", REFUSED)
def test_other_files_are_refused(name, tmp_path):
    content, message = REFUSED[name]
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        server(GREY)([photo(), content])
    if name in UNCLEAR:
        (path := tmp_path / "deep.png").write_bytes(content)
        with pytest.raises(InputError, match=rf"deep\.png.*{message}"):
            load_inputs(path, GREY)

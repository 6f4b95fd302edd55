"""Reading a picture's orientation with TensorFlow ops. Its decoders ignore it."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

_TIFF_STARTS = (b"II*\0", b"MM\0*")
_ORIENTATION_TAG, _SHORT = 0x0112, 3
_START_OF_SCAN = 0xDA
# Pillow finds the orientation in these PNG text chunks too. No op here can unpack them.
_PACKED_METADATA = (b"XtRaw profile type exif\0", b"iTXtXML:com.adobe.xmp\0\x01")


def checked(value: Any, condition: Any, message: str) -> Any:
    """Return `value`, or fail the request with `message` unless `condition` holds."""
    with tf.control_dependencies([tf.raw_ops.Assert(condition=condition, data=[message])]):
        return tf.nest.map_structure(tf.identity, value)


def contains(data: Any, markers: Sequence[bytes]) -> Any:
    return tf.reduce_any([_after(data, marker) != b"" for marker in markers])


def jpeg_orientation(data: Any) -> Any:
    """From 1 to 8, as in EXIF. Pictures that are appended to the file do not count."""

    def segment(start: Any) -> Any:
        return _numbers(data, start, 4)

    def following(start: Any) -> Any:
        _, marker, high, low = tf.unstack(segment(start), 4)
        return [start + tf.where(marker == 0xFF, 1, 2 + 256 * high + low)]

    (scan,) = tf.while_loop(
        lambda start: (segment(start)[0] == 0xFF) & (segment(start)[1] != _START_OF_SCAN),
        following,
        [2],
    )
    header = tf.strings.substr(data, 0, scan)
    return _orientation(header, _after(header, b"Exif\0\0"))


def png_orientation(data: Any) -> Any:
    starts = [(start, _after(data, b"eXIf" + start)) for start in _TIFF_STARTS]
    exif = tf.strings.join([tf.where(rest == b"", b"", start + rest) for start, rest in starts])
    readable = (exif != b"") | ~contains(data, _PACKED_METADATA)
    message = "Refused: the PNG's orientation is in a packed text chunk. Save it without metadata."
    return _orientation(checked(data, readable, message), exif)


def _orientation(data: Any, exif: Any) -> Any:
    """From the first EXIF directory, since the second is the thumbnail's, or else from XMP."""
    is_little_endian = tf.strings.substr(exif, 0, 2) == b"II"

    def integer(digits: Any) -> Any:
        places = 256 ** tf.range(digits.shape[-1], dtype=tf.int64)
        weights = tf.where(is_little_endian, places, places[::-1])
        total = tf.reduce_sum(tf.cast(digits, tf.int64) * weights, axis=-1)
        return tf.cast(tf.minimum(total, 2**30), tf.int32)

    directory = integer(_numbers(exif, 4, 4))
    count = integer(_numbers(exif, directory, 2))
    entries = tf.reshape(_numbers(exif, directory + 2, 12 * count), (-1, 12))
    is_short = integer(entries[:, 2:4]) == _SHORT
    values = tf.where(is_short, integer(entries[:, 8:10]), integer(entries[:, 8:12]))
    found = [tf.boolean_mask(values, integer(entries[:, :2]) == _ORIENTATION_TAG)]
    for opening in (b'tiff:Orientation="', b"tiff:Orientation>"):
        digit = _numbers(_after(data, opening), 0, 1)
        found.append(tf.boolean_mask(digit - ord("0"), digit > 0))
    return tf.concat([*found, [1]], axis=0)[0]


def _after(data: Any, marker: bytes) -> Any:
    """What follows the first `marker`, or nothing if there is none."""
    parts = tf.raw_ops.StringSplitV2(input=[data], sep=marker, maxsplit=1).values
    return tf.concat([parts, [b"", b""]], axis=0)[1]


def _numbers(data: Any, start: Any, count: Any) -> Any:
    """`count` bytes from `start`, with zeros past the end."""
    part = tf.strings.substr(data, tf.minimum(start, tf.strings.length(data)), count)
    numbers = tf.cast(tf.io.decode_raw(part, tf.uint8), tf.int32)
    padded = tf.pad(numbers, [[0, count - tf.size(numbers)]])
    return tf.ensure_shape(padded, [count if isinstance(count, int) else None])

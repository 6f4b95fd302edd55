"""Decoding pictures inside a SavedModel, as `data.pictures` does it for training."""

from typing import Any

import tensorflow as tf

from keras_softtree.data import Schema

_LUMA = (0.299, 0.587, 0.114)

# The start of EXIF's orientation entry (tag, type, count) in each byte order, and the place of
# its value. TensorFlow's decoders ignore it, and phones rely on it.
_ORIENTATION_ENTRIES = {b"\x01\x12\0\x03\0\0\0\x01": 9, b"\x12\x01\x03\0\x01\0\0\0": 8}
_HEADER_BYTES = 65536


def decode_pictures(encoded: Any, schema: Schema) -> Any:
    """A batch of PNG or JPEG files, of any sizes, as the model's inputs."""
    height, width, channels = schema.input_shape

    def decode(data: Any) -> Any:
        image = tf.cond(tf.io.is_jpeg(data), lambda: _jpeg(data), lambda: _png_on_white(data))
        if channels == 1:
            image = tf.round(tf.reduce_sum(image * _LUMA, axis=2, keepdims=True))
        return tf.round(tf.image.resize(_upright(image, data), (height, width), antialias=True))

    images = tf.map_fn(decode, encoded, fn_output_signature=tf.TensorSpec(schema.input_shape))
    return images * ((schema.white or 255) / 255)


def _jpeg(data: Any) -> Any:
    return tf.cast(tf.io.decode_jpeg(data, channels=3, dct_method="INTEGER_ACCURATE"), tf.float32)


def _png_on_white(data: Any) -> Any:
    image = tf.cast(tf.io.decode_png(data, channels=4), tf.float32)
    opacity = image[..., 3:] / 255
    return tf.round(image[..., :3] * opacity + 255 * (1 - opacity))


def _upright(image: Any, data: Any) -> Any:
    head = tf.cast(tf.io.decode_raw(tf.strings.substr(data, 0, _HEADER_BYTES), tf.uint8), tf.int32)
    places, found = tf.size(head) - 10, []
    for entry, value_at in _ORIENTATION_ENTRIES.items():
        matches = tf.reduce_all([head[i : i + places] == byte for i, byte in enumerate(entry)], 0)
        found.append(tf.boolean_mask(head[value_at : value_at + places], matches))
    orientation = tf.concat([*found, [1]], axis=0)[0]

    def among(*values: int) -> Any:
        return tf.reduce_any(orientation == values)

    image = tf.transpose(image, tf.where(among(5, 6, 7, 8), [1, 0, 2], [0, 1, 2]))
    flipped_axes = tf.where([among(3, 4, 7, 8), among(2, 3, 6, 7)])[:, 0]
    return tf.ensure_shape(tf.reverse(image, flipped_axes), (None, None, None))

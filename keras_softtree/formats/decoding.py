"""Decoding pictures inside a SavedModel, as `data.pictures` does it for training.

A file either gives the pixels that training would see, or fails the request with a message.
"""

from functools import partial
from typing import Any

import tensorflow as tf

from keras_softtree.data import Schema, pictures
from keras_softtree.formats import headers

_LUMA = (0.299, 0.587, 0.114)
_PNG_START = b"\x89PNG\r\n\x1a\n"
# The chunk that makes one grey level or colour transparent, with its length in front.
_PNG_COLOUR_KEYS = (b"\0\0\0\x02tRNS", b"\0\0\0\x06tRNS")


def decode_pictures(encoded: Any, schema: Schema) -> Any:
    """A batch of PNG or JPEG files, of any sizes, as the model's inputs."""
    height, width, channels = schema.input_shape

    def decode(data: Any) -> Any:
        image, orientation = tf.cond(
            tf.io.is_jpeg(data), partial(_jpeg, data, schema), partial(_png, data)
        )
        if channels == 1:
            image = tf.round(tf.reduce_sum(image * _LUMA, axis=2, keepdims=True))
        upright = _upright(image, orientation)
        return tf.round(tf.image.resize(upright, (height, width), antialias=True))

    images = tf.map_fn(decode, encoded, fn_output_signature=tf.TensorSpec(schema.input_shape))
    return images * ((schema.pixel_max or 255) / 255)


def _jpeg(data: Any, schema: Schema) -> tuple[Any, Any]:
    """Like Pillow's `draft`, this shrinks a large picture by 2, 4 or 8 while decoding it."""
    decode = partial(tf.io.decode_jpeg, data, channels=3, dct_method="INTEGER_ACCURATE")
    if schema.jpeg_draft:
        side = tf.reduce_min(tf.image.extract_jpeg_shape(data)[:2])
        most = side // pictures.draft_side(schema.input_shape)
        halvings = tf.reduce_sum(tf.cast(most >= [2, 4, 8], tf.int32))
        image = tf.switch_case(halvings, [partial(decode, ratio=2**n) for n in range(4)])
    else:
        image = decode()
    return tf.cast(image, tf.float32), headers.jpeg_orientation(data)


def _png(data: Any) -> tuple[Any, Any]:
    is_png = tf.strings.substr(data, 0, len(_PNG_START)) == _PNG_START
    data = headers.checked(data, is_png, "The file is not a PNG or a JPEG.")
    is_deep = tf.strings.substr(data, 24, 1) == b"\x10"
    has_key = headers.contains(data, _PNG_COLOUR_KEYS)
    data = headers.checked(data, ~(is_deep & has_key), f"Refused: {pictures.DEEP_COLOUR_KEY}")
    # Only a colour key needs an alpha channel added. Below 8 bits, TensorFlow adds a wrong one.
    decode = partial(tf.io.decode_png, data, dtype=tf.uint16)
    image = tf.cast(tf.cond(has_key, partial(decode, channels=4), decode), tf.float32)

    has_alpha = tf.shape(image)[2] % 2 == 0
    colours = image[..., : tf.shape(image)[2] - tf.cast(has_alpha, tf.int32)]
    peak = tf.reduce_max(colours)
    is_dim = is_deep & (peak > 0) & (peak < pictures.FEWEST_DEEP_LEVELS)
    colours = headers.checked(colours, ~is_dim, f"Refused: {pictures.UNCLEAR_DEPTH}")
    opacity = tf.where(has_alpha, image[..., -1:] / 65535, 1)
    on_white = tf.round(colours / 257 * opacity + 255 * (1 - opacity))
    return on_white * tf.ones(3), headers.png_orientation(data)


def _upright(image: Any, orientation: Any) -> Any:
    def among(*values: int) -> Any:
        return tf.reduce_any(orientation == values)

    image = tf.transpose(image, tf.where(among(5, 6, 7, 8), [1, 0, 2], [0, 1, 2]))
    flipped_axes = tf.where([among(3, 4, 7, 8), among(2, 3, 6, 7)])[:, 0]
    return tf.ensure_shape(tf.reverse(image, flipped_axes), (None, None, None))

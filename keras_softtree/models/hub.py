"""Pretrained backbones from Hugging Face or a local preset, through keras-hub.

keras-hub reads JSON and arrays, and builds its own layers from them. It runs no code from a preset.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import layers

from keras_softtree.data import Schema
from keras_softtree.defaults import HUB_PREFIX
from keras_softtree.errors import InputError, one_line
from keras_softtree.extras import require_extra

_TRANSFORMERS_FILE = "preprocessor_config.json"


class Preprocessing(NamedTuple):
    """How a model's pictures were prepared. The scale and offset apply to pixels from 0 to 255."""

    size: tuple[int, int]
    scale: Any
    offset: Any


def read_preprocessing(preset: str) -> Preprocessing:
    with _opening(preset) as keras_hub:
        if (converter := keras_hub.layers.ImageConverter.from_preset(preset)) is not None:
            height, width = converter.image_size
            return Preprocessing((height, width), converter.scale or 1.0, converter.offset or 0.0)
        return _of_transformers(preset)


def hub_backbone(preset: str, schema: Schema, size: tuple[int, int] | None) -> keras.Model:
    """A model from the data's own pixels to feature maps, or to a transformer's first token."""
    if not schema.takes_pictures:
        raise InputError(
            f"The backbone {preset} takes plain grey or colour pixels, from 0 to 255 or from 0 to "
            f"1. The rows, of shape {schema.input_shape}, are not such pictures."
        )
    own = read_preprocessing(preset)
    size = size or own.size
    inputs = images = keras.Input(schema.input_shape)
    if schema.input_shape[:2] != size:  # TFLite has no bicubic resizing.
        images = layers.Resizing(*size, "bilinear")(images)
    if schema.input_shape[2] == 1:
        images = layers.Concatenate()([images] * 3)
    scale = np.multiply(own.scale, 255 / (schema.pixel_max or 255)).tolist()
    images = layers.Rescaling(scale, own.offset, dtype="float32")(images)
    with _opening(preset) as keras_hub:
        loaded = keras_hub.models.Backbone.from_preset(preset, image_shape=(*size, 3))
        # As a plain model, a convolutional net opens again without keras-hub.
        features = keras.Model(loaded.inputs[0], loaded.outputs[0], name="pretrained")(images)
    if len(features.shape) == 3:  # A transformer's first token stands for the whole picture.
        features = layers.Cropping1D((0, features.shape[1] - 1))(features)
    return keras.Model(inputs, features)


@contextmanager
def _opening(preset: str) -> Iterator[Any]:
    require_extra("hub")
    import keras_hub

    try:
        yield keras_hub
    except Exception as error:  # keras-hub, its downloader and its readers each have their own.
        raise InputError(f"Cannot use {preset} as a backbone: {one_line(error)}") from error


def _of_transformers(preset: str) -> Preprocessing:
    """keras-hub converts the weights of a Transformers model, but not its preprocessing."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    path = Path(preset, _TRANSFORMERS_FILE)
    if preset.startswith(HUB_PREFIX):
        with suppress(EntryNotFoundError):
            path = Path(hf_hub_download(preset.removeprefix(HUB_PREFIX), _TRANSFORMERS_FILE))
    try:
        config = json.loads(path.read_bytes()) if path.is_file() else {}
        if "image_mean" in config:
            return _from_config(config)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"its {_TRANSFORMERS_FILE} is not valid: {error!r}") from error
    raise ValueError("it does not say how to prepare pictures, so it may not be an image model.")


def _from_config(config: dict[str, Any]) -> Preprocessing:
    size = config.get("crop_size") or config["size"]
    height, width = (size["height"], size["width"]) if isinstance(size, dict) else (size, size)
    mean, spread = (np.array(config[name], float) for name in ("image_mean", "image_std"))
    if not (np.isfinite(mean + spread).all() and (spread > 0).all()):
        raise ValueError("image_mean and image_std must be finite, and image_std above 0.")
    scale, offset = 1 / 255 / spread, -mean / spread
    return Preprocessing((int(height), int(width)), scale.tolist(), offset.tolist())

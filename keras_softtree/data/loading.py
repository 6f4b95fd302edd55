"""The one way in for DATA: to train on, to score on, or to predict."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from keras_softtree.data import arrays, folders, pictures
from keras_softtree.data.dataset import Dataset, Schema, Split
from keras_softtree.data.labels import encode, find_classes, regression_targets
from keras_softtree.data.source import Part, Source
from keras_softtree.data.store import RowStore
from keras_softtree.errors import InputError

Data: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | None
"""A path, a TFDS name, arrays named as in an `.npz`, or None or "digits" for the bundled digits."""

_CATALOG_NAME = re.compile(r"[a-zA-Z]\w*(/[\w.-]+)?(:[\d*]+\.[\d*]+\.[\d*]+)?", re.ASCII)
_PART_NAMES = {"train": "training", "validation": "validation", "test": "test"}


def load_dataset(
    data: Data = None, *, regression: bool = False, image_shape: tuple[int, ...] | None = None
) -> Dataset:
    """Read and check all of DATA for training.

    Args:
        data: See `Data`.
        regression: Whether the labels are values, not classes.
        image_shape: `(height, width)` or `(height, width, channels)` to bring pictures to.
    """
    source, title = _open(data, labelled=True), _title(data)
    if "train" not in source.parts:
        raise InputError(f"There are no training rows in {title}, only a test or validation split.")
    shape = source.natural_shape()
    if image_shape is not None:
        shape = (*image_shape, *shape[len(image_shape) :])
    _check_pictures_fit(source, shape, 255, title)

    train = source.read("train", shape, 255)
    assert train.labels is not None
    where = f"the training split of {title}"
    classes = None if regression else find_classes(train.labels, where)
    outputs = len(classes) if classes else regression_targets(train.labels, where).shape[1]
    white = 255 if source.is_pictures else _white(train.store)
    schema = Schema(shape, white, classes, outputs)

    validation, test = (
        _read(source, part, schema, title) if part in source.parts else None
        for part in ("validation", "test")
    )
    return Dataset(title, schema, _split(train, schema, where), validation, test)


def load_split(data: Data, schema: Schema, prefer: str = "test") -> Split:
    """Read one labelled split for a model: `prefer` if DATA has it, or else the next best."""
    source = _open(data, labelled=True)
    return _read(source, _best_part(source, prefer), schema, _title(data))


def load_inputs(data: Data, schema: Schema, prefer: str = "test") -> Split:
    """Read unlabelled rows for a model: an image, every image under a folder, or one split."""
    source = _open(data, labelled=False)
    return _read(source, _best_part(source, prefer), schema, _title(data), labelled=False)


def _best_part(source: Source, prefer: str) -> str:
    return next(part for part in (prefer, "test", "validation", "train") if part in source.parts)


def _title(data: Data) -> str:
    return "digits" if data is None else "the arrays" if isinstance(data, Mapping) else str(data)


def _open(data: Data, labelled: bool) -> Source:
    if isinstance(data, Mapping):
        return arrays.Arrays(data, _title(data), labelled)
    path = Path(data or "").expanduser()
    if data is None or (data == "digits" and not path.exists()):
        return arrays.digits(labelled)
    if data and path.is_dir():
        return folders.ClassFolders(path) if labelled else folders.ImageFiles(path)
    if path.is_file():
        if path.suffix.lower() == ".npz":
            return arrays.NpzFile(path, labelled)
        if not labelled and path.suffix.lower() in pictures.SUFFIXES:
            return folders.ImageFiles(path)
        kinds = "a folder of class folders" if labelled else "an image, a folder of images"
        raise InputError(f"Cannot use {path}: expected {kinds}, an .npz file or a TFDS name.")
    looks_like_file = path.suffix.lower() in {".npz", *pictures.SUFFIXES}
    if isinstance(data, str) and _CATALOG_NAME.fullmatch(data) and not looks_like_file:
        from keras_softtree.data.catalog import CatalogSet  # TFDS is slow to import.

        return CatalogSet(data)
    raise InputError(f"There is no file or folder '{data}'.")


def _read(source: Source, part: str, schema: Schema, title: str, labelled: bool = True) -> Split:
    _check_pictures_fit(source, schema.input_shape, schema.white, title)
    read = source.read(part, schema.input_shape, schema.white or 255)
    where = f"the {_PART_NAMES[part]} split of {title}" if len(source.parts) > 1 else title
    if not source.is_pictures:
        _check_scale(read.store, schema, where)
    return _split(read if labelled else read._replace(labels=None), schema, where)


def _split(part: Part, schema: Schema, where: str) -> Split:
    count = part.store.count
    targets = np.empty((count, 0)) if part.labels is None else encode(part.labels, schema, where)
    return Split(part.store, np.arange(count), targets, part.files)


def _white(store: RowStore) -> float | None:
    if len(store.shape) != 3 or store.low < 0 or store.high > 255:
        return None
    return 1 if store.high <= 1 else 255


def _check_pictures_fit(
    source: Source, shape: tuple[int, ...], white: float | None, title: str
) -> None:
    if source.is_pictures and (white is None or len(shape) != 3 or shape[2] not in (1, 3)):
        raise InputError(
            f"{title} holds pictures, but the model takes arrays of shape {shape} that are not "
            "plain grey or colour pixels. Give an .npz prepared like its training data or, "
            "for a Keras model of your own that does take plain pixels, pass `white=255`."
        )


def _check_scale(store: RowStore, schema: Schema, where: str) -> None:
    """Catch pixels on another scale than the model's, which would give wrong answers silently."""
    too_dark = schema.white == 255 and store.dtype != np.uint8 and 0 < store.high <= 1
    too_bright = schema.white == 1 and store.high > 8
    if too_dark or too_bright:
        raise InputError(
            f"The values in {where} run from {store.low:g} to {store.high:g}, but the model takes "
            f"pixels from 0 to {schema.white:g}. Scale them like its training data."
        )

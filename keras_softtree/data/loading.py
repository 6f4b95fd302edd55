"""The one way in for DATA: to train on, to score on, or to predict."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from keras_softtree.data import arrays, folders, pictures, scale, tables
from keras_softtree.data.dataset import Dataset, Schema, Split
from keras_softtree.data.labels import are_numbered, encode, find_classes, regression_targets
from keras_softtree.data.source import Part, Source
from keras_softtree.data.store import RowStore
from keras_softtree.data.table_files import is_table
from keras_softtree.errors import InputError

Data: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | pd.DataFrame | None
"""A path, a TFDS name, arrays named as in an `.npz`, a DataFrame, or None for the digits."""

_CATALOG_NAME = re.compile(r"[a-zA-Z]\w*(/[\w.-]+)?(:[\d*]+\.[\d*]+\.[\d*]+)?", re.ASCII)
_PART_NAMES = {"train": "training", "validation": "validation", "test": "test"}


def load_dataset(
    data: Data = None,
    *,
    regression: bool | None = None,
    image_shape: tuple[int, ...] | None = None,
    target: str | None = None,
    categorical: Collection[str] = (),
    ignore: Collection[str] = (),
    jpeg_draft: bool = True,
) -> Dataset:
    """Read and check all of DATA for training.

    Args:
        data: See `Data`.
        regression: Whether the labels are values, not classes. By default they are classes, but
            in a table the target's values decide.
        image_shape: `(height, width)` or `(height, width, channels)` to bring pictures to.
        target: For a table, the column to predict.
        categorical: For a table, the columns whose numbers are categories.
        ignore: For a table, the columns to leave out.
        jpeg_draft: Shrink large JPEGs while decoding them, which is several times faster.
    """
    if is_table(data):
        return tables.load_table(data, target, regression, categorical, ignore)
    if target is not None or categorical or ignore:
        raise InputError(
            f"Only a table has columns to name, and {_title(data)} is not a .csv, .tsv, .csv.gz "
            "or .parquet file."
        )
    source, title = _open(data, labelled=True), _title(data)
    if "train" not in source.parts:
        raise InputError(f"There are no training rows in {title}, only a test or validation split.")
    shape = source.natural_shape()
    if image_shape is not None:
        shape = (*image_shape, *shape[len(image_shape) :])
    schema = Schema(shape, 255, None, 0, jpeg_draft=jpeg_draft)
    _check_pictures_fit(source, schema, title)

    train = source.read("train", schema)
    assert train.labels is not None
    where = f"the training split of {title}"
    classes = None if regression else find_classes(train.labels, where)
    outputs = len(classes) if classes else regression_targets(train.labels, where).shape[1]
    pixel_scale = scale.measure(train.store) if scale.holds_pixels(train.store) else None
    if pixel_scale and source.is_pictures:  # Files have a known white, however dark they are.
        pixel_scale = pixel_scale._replace(peak=255)
    schema = replace(
        schema,
        white=255 if source.is_pictures else _white(train.store),
        class_names=classes,
        outputs=outputs,
        pixel_scale=pixel_scale,
        numbered_classes=are_numbered(train.labels),
    )

    validation, test = (
        _read(source, part, schema, title) if part in source.parts else None
        for part in ("validation", "test")
    )
    return Dataset(title, schema, _split(train, schema, where), validation, test)


def load_split(data: Data, schema: Schema, prefer: str = "test") -> Split:
    """Read one labelled split for a model: `prefer` if DATA has it, or else the next best."""
    return _load(data, schema, prefer, labelled=True)


def load_validation(data: Data, schema: Schema) -> Split | None:
    """Read DATA's own validation split, if it has one."""
    if is_table(data) or "validation" not in (source := _open(data, labelled=True)).parts:
        return None
    return _read(source, "validation", schema, _title(data))


def load_inputs(data: Data, schema: Schema) -> Split:
    """Read unlabelled rows for a model: an image, every image under a folder, or one split."""
    return _load(data, schema, "test", labelled=False)


def _load(data: Data, schema: Schema, prefer: str, labelled: bool) -> Split:
    if is_table(data) != (schema.columns is not None):
        takes = "a table: a .csv, .tsv, .csv.gz or .parquet file" if schema.columns else "no table"
        raise InputError(f"Cannot use {_title(data)}: the model takes {takes}.")
    if schema.columns is not None:
        return tables.load_table_rows(data, schema, labelled)
    source = _open(data, labelled)
    part = next(part for part in (prefer, "test", "validation", "train") if part in source.parts)
    return _read(source, part, schema, _title(data))


def _title(data: Data) -> str:
    if isinstance(data, pd.DataFrame):
        return "the table"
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
        raise InputError(
            f"Cannot use {path}: expected {kinds}, an .npz, a .csv, .tsv or .parquet table, "
            "or a TFDS name."
        )
    looks_like_file = path.suffix.lower() in {".npz", *pictures.SUFFIXES}
    if isinstance(data, str) and _CATALOG_NAME.fullmatch(data) and not looks_like_file:
        from keras_softtree.data.catalog import CatalogSet  # TFDS is slow to import.

        return CatalogSet(data, labelled)
    raise InputError(f"There is no file or folder '{data}'.")


def _read(source: Source, part: str, schema: Schema, title: str) -> Split:
    _check_pictures_fit(source, schema, title)
    read = source.read(part, schema)
    where = f"the {_PART_NAMES[part]} split of {title}" if len(source.parts) > 1 else title
    if not source.is_pictures:
        check_scale(read.store, schema, where)
    return _split(read, schema, where)


def _split(part: Part, schema: Schema, where: str) -> Split:
    count = part.store.count
    targets = np.empty((count, 0)) if part.labels is None else encode(part.labels, schema, where)
    return Split(part.store, np.arange(count), targets, part.files)


def _white(store: RowStore) -> float | None:
    if len(store.shape) != 3 or store.low < 0 or store.high > 255:
        return None
    return 1 if store.high <= 1 else 255


def _check_pictures_fit(source: Source, schema: Schema, title: str) -> None:
    if source.is_pictures and not schema.takes_pictures:
        shape = schema.input_shape
        raise InputError(
            f"{title} holds pictures, but the model takes arrays of shape {shape} that are not "
            "plain grey or colour pixels. Give an .npz prepared like its training data or, "
            "for a Keras model of your own that does take plain pixels, pass `white=255`."
        )


def check_scale(store: RowStore, schema: Schema, where: str) -> None:
    """Refuse arrays whose pixels are plainly on another scale than the model's."""
    trained, white = schema.pixel_scale, schema.known_white
    if scale.is_on_another_scale(store, trained, white):
        low, high = (trained.low, trained.high) if trained and not white else (0, white)
        raise InputError(
            f"The values in {where} run from {store.low:g} to {store.high:g}, but the model takes "
            f"pixels from {'' if white else 'about '}{low:g} to {high:g}. Scale them like its "
            "training data."
        )

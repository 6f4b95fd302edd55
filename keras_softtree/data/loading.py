"""The one way in for DATA: to train on, to score on, or to predict."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from keras_softtree.data import arrays, catalog, folders, scale, tf_datasets
from keras_softtree.data.dataset import Dataset, Split
from keras_softtree.data.labels import are_numbered, encode, find_classes, regression_targets
from keras_softtree.data.schema import Schema
from keras_softtree.data.source import TABLE_FILES, Part, Source, as_path, is_table
from keras_softtree.data.store import RowStore
from keras_softtree.errors import InputError, listing
from keras_softtree.settings import OPTIONS, TABLE_CHOICES

Data: TypeAlias = Any
"""A path, a TFDS name, arrays named as in an `.npz`, a DataFrame, a `tf.data.Dataset`, or None for
the digits."""

# The first that opens DATA is used. Tables are apart, since their schema has columns.
_SOURCES = (tf_datasets, arrays, folders, catalog)

_PART_NAMES = {"train": "training", "validation": "validation", "test": "test"}


def load_dataset(
    data: Data = None,
    *,
    regression: bool | None = None,
    image_shape: tuple[int, ...] | None = None,
    largest_size: tuple[int, int] | None = None,
    jpeg_draft: bool = True,
    stored: Schema | None = None,
    **choices: Any,
) -> Dataset:
    """Read and check all of DATA for training.

    Args:
        data: See `Data`.
        regression: Whether the labels are values, not classes. By default they are classes, but
            in a table the target's values decide.
        image_shape: `(height, width)` or `(height, width, channels)` to bring pictures to.
        largest_size: Otherwise pictures get their median size, up to this height and width. By
            default, up to a side of 96.
        jpeg_draft: Shrink large JPEGs while decoding them, which is several times faster.
        stored: The schema of a run on this table, to read it as that run did.
        choices: For a table, these fields of `Settings`: `target`, `categorical`, `numeric`,
            `ignore`, `missing`, `date_order`, `decimal`, `test`, `group` and `time`.
    """
    if unknown := choices.keys() - set(TABLE_CHOICES):
        raise TypeError(f"load_dataset takes no {listing(unknown)}.")
    given = {
        name: OPTIONS[name].kind.check(name, value)
        for name, value in choices.items()
        if value is not None and not (isinstance(value, Collection) and len(value) == 0)
    }
    if is_table(data):
        from keras_softtree.data.tables import loading as tables  # pandas is slow to import.

        return tables.load_table(data, tables.Choices(**given), regression, stored)
    if given:
        raise InputError(
            f"Only a table has columns to name with `{next(iter(given))}`, and {_title(data)} is "
            f"not {TABLE_FILES}."
        )
    source = _open(data, labelled=True)
    title = source.title
    if "train" not in source.parts:
        raise InputError(f"There are no training rows in {title}, only a test or validation split.")
    shape = source.natural_shape(largest_size)
    if image_shape is not None:
        shape = (*image_shape, *shape[len(image_shape) :])
    schema = Schema(shape, 255, None, 0, jpeg_draft=jpeg_draft)
    _check_pictures_fit(source, schema)

    train = source.read("train", schema)
    assert train.labels is not None
    where = f"the training split of {title}"
    classes = None if regression else find_classes(train.labels, where)
    outputs = len(classes) if classes else regression_targets(train.labels, where).shape[1]
    pixel_scale = scale.measure(train.store) if scale.holds_pixels(train.store) else None
    if pixel_scale and source.is_pictures:  # Files have a known range, however dark they are.
        pixel_scale = pixel_scale._replace(peak=255)
    schema = replace(
        schema,
        pixel_max=255 if source.is_pictures else _pixel_max(train.store),
        class_names=classes,
        outputs=outputs,
        pixel_scale=pixel_scale,
        numbered_classes=are_numbered(train.labels),
    )

    validation, test = (
        _read(source, part, schema) if part in source.parts else None
        for part in ("validation", "test")
    )
    return Dataset(title, schema, _split(train, schema, where), validation, test)


def load_split(data: Data, schema: Schema, prefer: str = "test") -> Split:
    """Read one labelled split for a model: `prefer` if DATA has it, or else the next best."""
    return _load(data, schema, prefer, labelled=True)


def load_to_convert(data: Data, schema: Schema) -> Dataset:
    """Read DATA's training and test splits for a model. Nameless classes get DATA's names."""
    if is_table(data) or schema.is_table:
        return Dataset(_title(data), schema, load_split(data, schema), None, None)
    source = _open(data, labelled=True)
    _check_pictures_fit(source, schema)
    first = next(part for part in _PART_NAMES if part in source.parts)
    train = source.read(first, schema)
    assert train.labels is not None
    if schema.class_names == tuple(map(str, range(schema.outputs))):
        names = find_classes(train.labels, source.title)
        if len(names) == schema.outputs:
            schema = replace(schema, class_names=names, numbered_classes=are_numbered(train.labels))
    test = _read(source, "test", schema) if first != "test" and "test" in source.parts else None
    return Dataset(source.title, schema, _checked(source, first, train, schema), None, test)


def load_validation(data: Data, schema: Schema) -> Split | None:
    """Read DATA's own validation split, if it has one."""
    if is_table(data) or "validation" not in (source := _open(data, labelled=True)).parts:
        return None
    return _read(source, "validation", schema)


def load_inputs(data: Data, schema: Schema) -> Split:
    """Read unlabelled rows for a model: an image, every image under a folder, or one split."""
    return _load(data, schema, "test", labelled=False)


def _load(data: Data, schema: Schema, prefer: str, labelled: bool) -> Split:
    if is_table(data) != schema.is_table:
        takes = f"a table: {TABLE_FILES}" if schema.is_table else "no table"
        raise InputError(f"Cannot use {_title(data)}: the model takes {takes}.")
    if schema.is_table:
        from keras_softtree.data.tables import loading as tables

        return tables.load_table_rows(data, schema, labelled)
    source = _open(data, labelled)
    part = next(part for part in (prefer, "test", "validation", "train") if part in source.parts)
    return _read(source, part, schema)


def check_exists(data: Data) -> None:
    """Refuse a path or a name that leads nowhere, without reading any data."""
    if not is_table(data) and not arrays.is_digits(data) and catalog.could_be_a_name(data):
        catalog.find_builder(data)
    elif not arrays.is_digits(data) and not ((path := as_path(data)) and path.exists()):
        raise InputError(f"There is no file or folder '{data}'.")


def _title(data: Data) -> str:
    return str(data) if as_path(data) else "the table" if is_table(data) else "DATA"


def _open(data: Data, labelled: bool) -> Source:
    for module in _SOURCES:
        if (source := module.open_source(data, labelled)) is not None:
            return source
    if as_path(data) or isinstance(data, str):
        check_exists(data)
    kinds = "a folder of class folders" if labelled else "an image, a folder of images"
    raise InputError(
        f"Cannot use {as_path(data) or type(data).__name__}: expected {kinds}, an .npz, a .csv, "
        ".tsv, .xlsx or .parquet table, or a TFDS name. Python also takes a dictionary of arrays, "
        "such as {'x': x, 'y': y}, a DataFrame or a tf.data.Dataset."
    )


def _read(source: Source, part: str, schema: Schema) -> Split:
    _check_pictures_fit(source, schema)
    return _checked(source, part, source.read(part, schema), schema)


def _checked(source: Source, part: str, read: Part, schema: Schema) -> Split:
    title = source.title
    where = f"the {_PART_NAMES[part]} split of {title}" if len(source.parts) > 1 else title
    if not source.is_pictures:
        check_scale(read.store, schema, where)
    return _split(read, schema, where)


def _split(part: Part, schema: Schema, where: str) -> Split:
    count = part.store.count
    targets = np.empty((count, 0)) if part.labels is None else encode(part.labels, schema, where)
    return Split(part.store, np.arange(count), targets, part.files)


def _pixel_max(store: RowStore) -> float | None:
    if len(store.shape) != 3 or store.low < 0 or store.high > 255:
        return None
    return 1 if store.high <= 1 else 255


def _check_pictures_fit(source: Source, schema: Schema) -> None:
    if source.is_pictures and not schema.takes_pictures:
        shape = schema.input_shape
        raise InputError(
            f"{source.title} holds pictures, but the model's inputs of shape {shape} are not "
            "known to be plain grey or colour pixels. Give an .npz prepared like its training "
            "data or, for a Keras model of your own that takes plain pixels, pass `white=255`."
        )


def check_scale(store: RowStore, schema: Schema, where: str) -> None:
    """Refuse arrays whose pixels are plainly on another scale than the model's."""
    trained, top = schema.pixel_scale, schema.known_pixel_max
    if scale.is_on_another_scale(store, trained, top):
        low, high = (trained.low, trained.high) if trained and not top else (0, top)
        raise InputError(
            f"The values in {where} run from {store.low:g} to {store.high:g}, but the model takes "
            f"pixels from {'' if top else 'about '}{low:g} to {high:g}. Scale them like its "
            "training data."
        )

"""The first layer of a table's model, which turns named columns into one matrix of codes."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import keras

from keras_softtree.columns import UNKNOWN, Column, distinct
from keras_softtree.layers.tensors import Tensor


@keras.saving.register_keras_serializable(package="keras_softtree")
class ColumnCodes(keras.Layer):
    """Maps a list of `(batch,)` columns, float32 or string, to `(batch, columns)` codes.

    Of Keras's backends, only TensorFlow has strings. So this layer is kept apart from the rest
    of a model, which `behind_columns` gives, and which is what training and TFLite use.
    """

    def __init__(self, columns: Sequence[Column | dict[str, Any]], **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.columns = tuple(c if isinstance(c, Column) else Column.from_json(c) for c in columns)
        self.supports_jit = False  # XLA has no strings.

    def call(self, inputs: list[Tensor]) -> Tensor:
        codes = [
            cells if column.categories is None else _category_codes(cells, column)
            for cells, column in zip(inputs, self.columns, strict=True)
        ]
        return keras.ops.stack(codes, axis=1)

    def compute_output_spec(self, inputs: list[Tensor]) -> Tensor:
        return keras.KerasTensor((inputs[0].shape[0], len(self.columns)), "float32")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "columns": [asdict(column) for column in self.columns]}


def stripped(cells: Tensor) -> tuple[Tensor, Tensor]:
    """Strings with no spaces around them, and the same in lower case."""
    import tensorflow as tf

    cells = tf.strings.regex_replace(cells, r"^[\s\pZ]+|[\s\pZ]+$", "")
    return cells, tf.strings.lower(cells, encoding="utf-8")


def _category_codes(cells: Tensor, column: Column) -> Tensor:
    """As `Column.codes`. There are few categories, so comparing with each needs no lookup table."""
    import tensorflow as tf

    def look_up(words: Tensor, codes: dict[str, Any], otherwise: Tensor) -> Tensor:
        matches = words[:, None] == tf.constant(list(codes), tf.string)
        found = tf.where(matches, tf.constant(list(codes.values()), tf.float32), 0.0)
        return tf.where(tf.reduce_any(matches, 1), tf.reduce_sum(found, 1), otherwise)

    cells, lowered = stripped(cells)
    return look_up(cells, column.exact_codes, look_up(lowered, column.loose_codes, float(UNKNOWN)))


def with_columns(model: keras.Model, columns: Sequence[Column] | None) -> keras.Model:
    """A chain of layers that takes codes, as a flat model that takes a dictionary of columns.

    With no columns, the model is returned as it is.
    """
    if columns is None:
        return model
    # Keras wants inputs to be named as their keys, and allows no slash in a name.
    keys = distinct(column.name.replace("/", "_") for column in columns)
    inputs = {
        key: keras.Input((), dtype="float32" if column.categories is None else "string", name=key)
        for key, column in zip(keys, columns, strict=True)
    }
    layers = [ColumnCodes(columns, name="column_codes"), *model.layers[1:]]
    names = distinct([*keys, *(layer.name for layer in layers)])[len(keys) :]
    outputs: Any = list(inputs.values())
    for layer, name in zip(layers, names, strict=True):
        layer.name = name
        outputs = layer(outputs)
    return keras.Model(inputs, outputs, name=model.name)


def behind_columns(model: keras.Model) -> keras.Model:
    """Undo `with_columns`. Any other model is returned as it is."""
    if (codes := _codes_layer(model)) is None:
        return model
    inputs = outputs = keras.Input((len(codes.columns),), name="inputs")
    for layer in model.layers[model.layers.index(codes) + 1 :]:
        outputs = layer(outputs)
    return keras.Model(inputs, outputs, name=model.name)


def columns_of(model: keras.Model) -> tuple[Column, ...] | None:
    codes = _codes_layer(model)
    return None if codes is None else codes.columns


def _codes_layer(model: keras.Model) -> ColumnCodes | None:
    return next((layer for layer in model.layers if isinstance(layer, ColumnCodes)), None)

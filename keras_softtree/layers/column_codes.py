"""The ends of a table's model: named columns in front and, for large targets, their origin."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_softtree.columns import Column, distinct, sources
from keras_softtree.layers.tensors import Shape, Tensor


@keras.saving.register_keras_serializable(package="keras_softtree")
class ColumnCodes(keras.Layer):
    """Maps a list of `(batch,)` columns, numbers or strings, to `(batch, columns)` codes.

    Of Keras's backends, only TensorFlow has strings. So this layer is kept apart from the rest
    of a model, which `behind_columns` gives, and which is what training and TFLite use.

    Args:
        columns: How the cells are read.
        threshold: That of the `Schema`. It is only kept here, so that a `.keras` file has it.
    """

    def __init__(
        self,
        columns: Sequence[Column | dict[str, Any]],
        threshold: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32", "autocast": False})
        self.columns = tuple(c if isinstance(c, Column) else Column.from_json(c) for c in columns)
        self.threshold = threshold
        self.supports_jit = False  # XLA has no strings.

    def call(self, inputs: list[Tensor]) -> Tensor:
        from keras_softtree.layers.tensorflow_cells import encode, read_values

        codes = []
        for cells, (first, parts) in zip(inputs, sources(self.columns), strict=True):
            values = read_values(cells, first)
            codes += [encode(values, column) for column in self.columns[parts]]
        return keras.ops.stack(codes, axis=1)

    def compute_output_spec(self, inputs: list[Tensor]) -> Tensor:
        return keras.KerasTensor((inputs[0].shape[0], len(self.columns)), "float32")

    def get_config(self) -> dict[str, Any]:
        columns = [column.to_json() for column in self.columns]
        return {**super().get_config(), "columns": columns, "threshold": self.threshold}


@keras.saving.register_keras_serializable(package="keras_softtree")
class AddOrigin(keras.Layer):
    """Adds `Schema.origin` to the head's outputs, in float64."""

    def __init__(self, origin: Sequence[float], **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float64"})
        self.origin = tuple(origin)

    def call(self, inputs: Tensor) -> Tensor:
        return keras.ops.cast(inputs, "float64") + np.array(self.origin)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "origin": list(self.origin)}


def with_columns(model: keras.Model, schema: Any) -> keras.Model:
    """A chain of layers that takes codes, as a flat model that takes a dictionary of columns.

    If the `Schema` has no columns, the model is returned as it is.
    """
    if schema.columns is None:
        return model
    firsts = [first for first, _ in sources(schema.columns)]
    # Keras wants inputs to be named as their keys, and allows no slash in a name.
    keys = distinct(column.name.replace("/", "_") for column in firsts)
    inputs = {
        key: keras.Input((), dtype=column.dtype, name=key)
        for key, column in zip(keys, firsts, strict=True)
    }
    layers = [ColumnCodes(schema.columns, schema.threshold, name="column_codes"), *model.layers[1:]]
    layers += [AddOrigin(schema.origin, name="add_origin")] if schema.origin else []
    names = distinct([*keys, *(layer.name for layer in layers)])[len(keys) :]
    outputs: Any = list(inputs.values())
    for layer, name in zip(layers, names, strict=True):
        layer.name = name
        outputs = layer(outputs)
    return keras.Model(inputs, outputs, name=model.name)


def behind_columns(model: keras.Model) -> keras.Model:
    """Undo `with_columns`. Any other model is returned as it is."""
    if (codes := _first(model, ColumnCodes)) is None:
        return model
    inputs = outputs = keras.Input((len(codes.columns),), name="inputs")
    for layer in model.layers[model.layers.index(codes) + 1 :]:
        outputs = outputs if isinstance(layer, AddOrigin) else layer(outputs)
    return keras.Model(inputs, outputs, name=model.name)


def table_fields(model: keras.Model) -> dict[str, Any]:
    """What `with_columns` took from the schema."""
    codes, end = _first(model, ColumnCodes), _first(model, AddOrigin)
    return {
        "columns": codes and codes.columns,
        "threshold": codes and codes.threshold,
        "origin": end and end.origin,
    }


def _first(model: keras.Model, kind: type) -> Any:
    return next((layer for layer in model.layers if isinstance(layer, kind)), None)

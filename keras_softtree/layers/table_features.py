"""From a table's numbers and category codes to the features that a head sees."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_softtree.layers.tensors import Shape, Tensor, is_present


class Feature(NamedTuple):
    """`(value - centre) / scale`, where the value comes from one column.

    | `kind` | The value |
    |---|---|
    | `"number"` | The cell, or `fill` if it is missing, clipped to between `low` and `high` |
    | `"category"` | 1 if the cell's code is `low`, else 0 |
    | `"missing"` | 1 if the cell is missing, else 0 |
    | `"raw"` | The cell, which stays NaN if it is missing |
    """

    column: int
    kind: str
    low: float = 0.0
    high: float = 0.0
    fill: float = -1.0
    centre: float = 0.0
    scale: float = 1.0


@keras.saving.register_keras_serializable(package="keras_softtree")
class TableFeatures(keras.Layer):
    """Maps `(batch, columns)`, with NaN for missing cells, to `(batch, features)` in float32.

    >>> layer = TableFeatures([Feature(0, "number", 0, 9, fill=3, scale=2), Feature(0, "missing")])
    >>> ops.convert_to_numpy(layer(np.array([[20], [np.nan]]))).tolist()
    [[4.5, 0.0], [1.5, 1.0]]
    """

    quantizations = ("dynamic",)  # Each column has its own scale, which the others would lose.

    def __init__(self, features: Sequence[Sequence[Any]], **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.features = tuple(Feature(*feature) for feature in features)

    def call(self, inputs: Tensor) -> Tensor:
        column, kind, *numbers = map(np.array, zip(*self.features, strict=True))
        low, high, fill, centre, scale = (ops.array(x, "float32") for x in numbers)
        cells = ops.take(ops.cast(inputs, "float32"), column.astype(np.int32), axis=1)
        present = is_present(cells)
        filled = ops.where(present, cells, fill)
        values = ops.minimum(ops.maximum(filled, low), high)
        if (chosen := kind == "category").any():
            values = ops.where(chosen, ops.cast(ops.equal(filled, low), "float32"), values)
        if (chosen := kind == "missing").any():
            values = ops.where(chosen, 1 - ops.cast(present, "float32"), values)
        # TFLite's converter may turn "/ 1" into "* 0.99999994", and XGBoost splits at exactly 1.
        if any(feature.centre or feature.scale != 1 for feature in self.features):
            values = (values - centre) / scale
        return ops.where(chosen, cells, values) if (chosen := kind == "raw").any() else values

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], len(self.features))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "features": [list(feature) for feature in self.features]}

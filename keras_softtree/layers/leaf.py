"""What constant and linear leaves share."""

from typing import Any

import keras

from keras_softtree.errors import check_integer
from keras_softtree.layers.tensors import Shape


class Leaf(keras.Layer):
    """Maps `(batch, ..., features)` to `(batch, ..., num_leaves, units)`."""

    def __init__(
        self,
        num_leaves: int,
        units: int,
        initializer: Any,
        regularizer: Any,
        seed: int | None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_leaves = check_integer("num_leaves", num_leaves, 1)
        self.units = check_integer("units", units, 1)
        self.kernel_initializer = keras.initializers.get(initializer)
        self.kernel_regularizer = keras.regularizers.get(regularizer)
        self.seed = seed
        self.supports_masking = True

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.num_leaves, self.units)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_leaves": self.num_leaves,
            "units": self.units,
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
            "seed": self.seed,
        }

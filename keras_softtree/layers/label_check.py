"""Naming the likely cause when a tree with the default ten classes is trained to NaN.

A layer never sees the labels. For one past the last class, TensorFlow raises an error on a CPU, but
gives NaN under XLA and on a GPU, where a graph cannot raise. Keras reads every metric in Python at
the end of an epoch, so a metric can.
"""

from collections.abc import Callable
from typing import Any

import keras

from keras_softtree.errors import InputError
from keras_softtree.layers.tensors import Tensor


class LabelCheck(keras.Metric):
    """A metric with no state and no result, which raises once the given weights are NaN."""

    def __init__(self, weights: Callable[[], Tensor]) -> None:
        super().__init__(name="label_check")
        self._get_weights = weights

    def update_state(self, *args: Any, **kwargs: Any) -> None:
        pass

    def result(self) -> dict[str, Any]:
        weights = self._get_weights()
        if weights is not None:
            has_nan = keras.ops.any(keras.ops.isnan(weights))
            if hasattr(has_nan, "numpy") and has_nan:  # A tensor in a graph has no value.
                raise InputError(
                    "Training turned the tree's weights to NaN. It has the default of 10 classes, "
                    "and labels above 9 cause this: pass `num_classes`. If there are 10 classes, "
                    "check the inputs for NaN, and try a lower learning rate."
                )
        return {}

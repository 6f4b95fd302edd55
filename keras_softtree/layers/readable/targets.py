"""A batch's labels and weights as the terms take them, with one entry for each row."""

import keras
import numpy as np
from keras import ops

from keras_softtree.errors import InputError
from keras_softtree.layers.readable.objective import Objective
from keras_softtree.layers.tensors import Tensor


def check_labels(y: np.ndarray, classes: int, objective: Objective) -> None:
    """Refuse class numbers that the tree lacks. XLA would give NaN for them, and JAX no loss."""
    if y.dtype.kind in "iuf" and (y.ndim == 1 or y.shape[-1] != classes):
        outside = y[((y < 0) | (y >= classes)) & (y != objective.ignore_class)]
        if outside.size:
            raise InputError(
                f"The label {outside.max():g} is outside the tree's {classes} classes, which "
                "count from 0. Give the tree the right `num_classes`."
            )


def row_targets(y: Tensor, outputs: Tensor, objective: Objective) -> tuple[Tensor, Tensor]:
    """`y` with one leading axis of rows, and the same with one column for each output."""
    width, y = outputs.shape[-1], ops.cast(y, "float32")
    scalars = len(y.shape) < len(outputs.shape)
    columns = 1 if scalars else y.shape[-1] or width
    if columns not in (1, width):
        raise InputError(
            f"Readable needs 1 or {width} targets for each row, and there are {columns}."
        )
    y = ops.reshape(y, (-1, columns))
    if columns == width:
        return y, y
    as_given = y[:, 0] if scalars else y
    if objective.task == "classes":
        return as_given, ops.one_hot(ops.cast(y[:, 0], "int32"), width, dtype="float32")
    return as_given, ops.repeat(y, width, axis=1)


def row_weights(y: Tensor, outputs: Tensor, sample_weight: Tensor, objective: Objective) -> Tensor:
    """`(rows,)`: each row's weight in Keras's loss, with its mask and any ignored class."""
    ones = ops.ones_like(outputs[..., 0], "float32")
    weigh = AsLoss(name="weigh", reduction=None, dtype="float32")
    counted = ops.reshape(weigh(ones, outputs), (-1,))
    if objective.ignore_class is not None:
        kept = ops.not_equal(ops.reshape(ops.cast(y, "float32"), (-1,)), objective.ignore_class)
        counted = counted * ops.cast(kept, "float32")
    if objective.reduction in ("mean", "sum_over_batch_size"):  # Keras averages over these alone.
        counted = ops.divide_no_nan(counted, ops.mean(counted))
    if sample_weight is None:
        return counted
    return counted * ops.reshape(weigh(ones, outputs, sample_weight), (-1,))


class AsLoss(keras.losses.Loss):
    """Has Keras treat `y_true` as the values of a loss.

    It applies the mask of `y_pred`, the sample weights, and the reduction, which includes its
    scaling across replicas.
    """

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return y_true

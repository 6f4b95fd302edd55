"""Shapes and precision, as all the layers handle them."""

from typing import Any, TypeAlias

import keras
from keras import ops

from keras_softtree.errors import InputError

Tensor: TypeAlias = Any
Shape: TypeAlias = tuple[int | None, ...]


def feature_count(layer: keras.Layer, input_shape: Shape) -> int:
    """Return the size of the last axis, and require it of the layer's later inputs."""
    if len(input_shape) < 2 or not input_shape[-1]:
        raise InputError(
            f"{type(layer).__name__} takes inputs of shape (batch, ..., features) with a known "
            f"number of features. Received: {tuple(input_shape)}. For one feature, use x[:, None]."
        )
    layer.input_spec = keras.InputSpec(min_ndim=2, axes={-1: input_shape[-1]})
    return input_shape[-1]


def as_dense(inputs: Any, dtype: str) -> Tensor:
    """Inputs as a dense tensor of `dtype`. A sparse batch is expanded, and a ragged one refused."""
    if hasattr(inputs, "row_splits"):
        raise InputError("Like Dense, a tree takes no ragged tensors. Pad them, and use a mask.")
    if hasattr(inputs, "toarray"):
        inputs = inputs.toarray()
    elif is_sparse(inputs):  # Expanding it in a graph loses the number of features.
        shape = [-1 if size is None else size for size in inputs.shape]
        inputs = ops.convert_to_tensor(inputs, sparse=False)
        inputs = ops.reshape(inputs, shape) if shape.count(-1) < 2 else inputs
    return ops.cast(inputs, dtype)


def as_rows(tensor: Tensor, inner_axes: int = 1) -> Tensor:
    """Merge all leading axes into one."""
    if len(tensor.shape) == inner_axes + 1:
        return tensor
    return ops.reshape(tensor, (-1, *tensor.shape[-inner_axes:]))


def with_leading_axes(rows: Tensor, like: Tensor) -> Tensor:
    """Undo `as_rows`: give `rows` all the axes of `like` but its last."""
    if len(like.shape) == 2:
        return rows
    leading = [-1 if size is None else size for size in ops.shape(like)[:-1]]
    return ops.reshape(rows, (*leading, *rows.shape[1:]))


def full_precision(tensor: Tensor) -> Tensor:
    """Widen half precision to float32, and leave wider types alone."""
    is_half = keras.backend.standardize_dtype(tensor.dtype) in ("float16", "bfloat16")
    return ops.cast(tensor, "float32") if is_half else tensor


def is_present(values: Tensor) -> Tensor:
    """Where values are not NaN. `isnan` is not a TFLite builtin."""
    # XLA simplifies comparisons with constants, such as `x >= -1 or x <= 1`, to true on a GPU.
    return ops.equal(values, values)


def keep_nan(outputs: Tensor, inputs: Tensor) -> Tensor:
    """Make `(batch, units)` outputs NaN where a row of the inputs has NaN, as `Dense` does."""
    total = ops.sum(ops.cast(inputs, outputs.dtype), axis=tuple(range(1, len(inputs.shape))))
    total = ops.expand_dims(total, 1)
    return outputs + ops.where(is_present(total), ops.zeros_like(total), total)


def is_sparse(tensor: Tensor) -> bool:
    """Whether it is a sparse matrix or tensor, or one that Keras has made dense inside a graph."""
    operation = getattr(tensor, "op", None)
    while operation is not None and operation.type in ("Cast", "Identity"):
        operation = operation.inputs[0].op
    if operation is not None and operation.type == "SparseToDense":
        return True
    return getattr(tensor, "sparse", False) is True or any(
        hasattr(tensor, name) for name in ("toarray", "dense_shape", "todense")
    )

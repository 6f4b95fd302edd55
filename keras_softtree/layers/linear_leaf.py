"""Leaves that are linear in the input."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_softtree.layers.gathering import gather
from keras_softtree.layers.initializers import LEAF_STREAM, own_stream, per_leaf, scaled
from keras_softtree.layers.leaf import Leaf
from keras_softtree.layers.tensors import (
    Shape,
    Tensor,
    as_dense,
    as_rows,
    feature_count,
    with_leading_axes,
)

# Up to this many, computing every leaf is faster than gathering one for each row.
DENSE_LEAVES = 16


@keras.saving.register_keras_serializable(package="keras_softtree")
class LinearLeaf(Leaf):
    """Linear leaves in one matrix product: leaf l returns `kernel[l] @ x + bias[l]`.

    Maps `(batch, ..., features)` to `(batch, ..., num_leaves, units)`.

    Args:
        num_leaves: Number of leaves.
        units: Size of each leaf's output.
        use_bias: Whether each leaf has a bias. The paper's have none; regression needs one.
        kernel_initializer: For the `(num_leaves, units, features)` kernel, scaled for each leaf
            as for a `Dense(units)`. The default is `"lecun_normal"`.
        kernel_regularizer: For the kernel. The biases have none.
        seed: Makes the initial weights repeatable.

    >>> LinearLeaf(4, 3)(keras.ops.ones((2, 5))).shape == (2, 4, 3)
    True
    """

    initial_scale: Any = None
    """Factors for the first kernel, which a forest sets."""

    def __init__(
        self,
        num_leaves: int,
        units: int,
        *,
        use_bias: bool = False,
        kernel_initializer: Any = None,
        kernel_regularizer: Any = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        initializer = kernel_initializer or "lecun_normal"
        super().__init__(num_leaves, units, initializer, kernel_regularizer, seed, **kwargs)
        self.use_bias = use_bias

    def build(self, input_shape: Shape) -> None:
        self.kernel = self.add_weight(
            name="kernel",
            shape=(self.num_leaves, self.units, feature_count(self, input_shape)),
            initializer=scaled(
                per_leaf(own_stream(self.kernel_initializer, self.seed, LEAF_STREAM)),
                self.initial_scale,
            ),
            regularizer=self.kernel_regularizer,
        )
        if self.use_bias:
            self.bias = self.add_weight(
                name="bias", shape=(self.num_leaves, self.units), initializer="zeros"
            )

    @property
    def bias_or_none(self) -> Any:
        return self.bias if self.use_bias else None

    def call(self, inputs: Tensor) -> Tensor:
        inputs = as_dense(inputs, self.compute_dtype)
        kernel = ops.reshape(self.kernel, (self.num_leaves * self.units, -1))
        outputs = ops.matmul(as_rows(inputs), ops.transpose(kernel))
        if self.use_bias:
            outputs = outputs + ops.reshape(self.bias, (-1,))
        return with_leading_axes(ops.reshape(outputs, (-1, self.num_leaves, self.units)), inputs)

    def pick(self, rows: Tensor, leaf: Tensor) -> Tensor:
        """`(batch, units)`: the output of leaf `leaf[i]` for row i."""
        if self.num_leaves <= DENSE_LEAVES:
            # Not `one_hot`, whose zeros TFLite quantizes to a half.
            numbers = np.arange(self.num_leaves, dtype=np.int32)[:, None]
            chosen = ops.equal(ops.reshape(leaf, (-1, 1, 1)), numbers)
            return ops.sum(self(rows) * ops.cast(chosen, self.compute_dtype), axis=1)
        outputs = ops.sum(gather(self.kernel, leaf) * ops.expand_dims(rows, 1), axis=-1)
        return outputs + gather(self.bias, leaf) if self.use_bias else outputs

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "use_bias": self.use_bias}

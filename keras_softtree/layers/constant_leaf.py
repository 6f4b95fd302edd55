"""Leaves that ignore the input."""

from typing import Any

import keras
from keras import ops

from keras_softtree.layers.gathering import gather
from keras_softtree.layers.initializers import LEAF_STREAM, own_stream
from keras_softtree.layers.leaf import Leaf
from keras_softtree.layers.tensors import Shape, Tensor, as_dense, feature_count


@keras.saving.register_keras_serializable(package="keras_softtree")
class ConstantLeaf(Leaf):
    """Leaves that each hold one learned vector: leaf l returns `kernel[l]`.

    Maps `(batch, ..., features)` to `(batch, ..., num_leaves, units)`.

    Args:
        num_leaves: Number of leaves.
        units: Size of each leaf's vector.
        kernel_initializer: For the `(num_leaves, units)` kernel. The default is normal with a
            deviation of 0.3: leaves that all start equal give the gates no gradient.
        kernel_regularizer: For the kernel.
        seed: Makes the initial weights repeatable.

    >>> ConstantLeaf(4, 3)(keras.ops.ones((2, 5))).shape == (2, 4, 3)
    True
    """

    def __init__(
        self,
        num_leaves: int,
        units: int,
        *,
        kernel_initializer: Any = None,
        kernel_regularizer: Any = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        initializer = kernel_initializer or keras.initializers.RandomNormal(stddev=0.3)
        super().__init__(num_leaves, units, initializer, kernel_regularizer, seed, **kwargs)

    def build(self, input_shape: Shape) -> None:
        feature_count(self, input_shape)
        self.kernel = self.add_weight(
            name="kernel",
            shape=(self.num_leaves, self.units),
            initializer=own_stream(self.kernel_initializer, self.seed, LEAF_STREAM),
            regularizer=self.kernel_regularizer,
        )

    def call(self, inputs: Tensor) -> Tensor:
        inputs = as_dense(inputs, self.compute_dtype)
        return ops.broadcast_to(self.kernel, (*ops.shape(inputs)[:-1], *self.kernel.shape))

    def pick(self, rows: Tensor, leaf: Tensor) -> Tensor:
        """`(batch, units)`: the output of leaf `leaf[i]` for row i."""
        return gather(self.kernel, leaf)

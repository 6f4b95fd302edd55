"""Letting linear leaves learn from their neighbours' rows.

On raw inputs, each leaf has thousands of weights and only its own share of the rows, so it
overfits. It helps to train a leaf as its own matrix plus one for each node near the root that it
lies under. The sum is all that the model needs, so the nodes' matrices are not kept: the optimizer
steps them from zero, and each step is added to the leaves below.
"""

from typing import Any

import keras
import tensorflow as tf

from keras_softtree.layers import SoftTree

SHARED_LEVELS = 3


class SharedSteps:
    def __init__(self, tree: SoftTree) -> None:
        self._kernel = tree.leaves.kernel
        self._levels = min(SHARED_LEVELS, tree.depth)
        self._groups = 2 ** (self._levels - 1)
        # Row g marks the nodes above the g-th group of neighbouring leaves.
        self._above = tf.concat(
            [tf.repeat(tf.eye(2**i), self._groups >> i, axis=0) for i in range(self._levels)],
            axis=1,
        )
        shape = (2**self._levels - 1, tree.leaves.units * self._kernel.shape[-1])
        self.variable = keras.Variable("zeros", shape, "float32", name="shared_steps")

    def gradient(self, weights: list[keras.Variable], gradients: list[Any]) -> Any:
        """The gradient of the nodes' matrices, from that of the leaves' kernel."""
        of_kernel = next(g for w, g in zip(weights, gradients, strict=True) if w is self._kernel)
        by_group = tf.reshape(of_kernel, (self._groups, -1, self.variable.shape[1]))
        return tf.matmul(self._above, tf.reduce_sum(by_group, axis=1), transpose_a=True)

    def apply_to_leaves(self) -> None:
        """Add the step that the nodes have taken to their leaves. Call it outside any replica."""
        by_group = tf.matmul(self._above, self.variable)
        by_leaf = tf.repeat(by_group, self._kernel.shape[0] // self._groups, axis=0)
        self._kernel.value.assign_add(tf.reshape(by_leaf, self._kernel.shape))
        self.variable.value.assign(tf.zeros(self.variable.shape))

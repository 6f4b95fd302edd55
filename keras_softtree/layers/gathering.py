"""Gathering by indices that are known not to be negative."""

import keras
from keras import ops

from keras_softtree.layers.tensors import Tensor


def gather(table: Tensor, indices: Tensor) -> Tensor:
    """`ops.take` on the first axis.

    On TensorFlow, Keras adds three ops to wrap negative indices. They take a third of the time
    of a walk down a tree, and two thirds of the time to trace it.
    """
    if keras.backend.backend() != "tensorflow":
        return ops.take(table, indices, axis=0)
    import tensorflow as tf

    return tf.gather(table, indices)

"""Joining preprocessing, a backbone and a head into one functional model."""

from collections.abc import Callable, Sequence

import keras
from keras import layers

from keras_softtree.layers.tensors import Tensor


def assemble(
    input_shape: tuple[int, ...], stages: Sequence[Callable[[Tensor], Tensor]]
) -> keras.Model:
    """Apply layers, models or backbone functions in turn, as one functional model.

    >>> from keras_softtree import SoftTree
    >>> from keras_softtree.models import conv_backbone
    >>> assemble((8, 8, 1), [layers.Rescaling(1 / 255), conv_backbone, SoftTree()]).output_shape
    (None, 10)
    """
    inputs = outputs = keras.Input(input_shape, name="inputs")
    for stage in stages:
        outputs = stage(outputs)
    return keras.Model(inputs, outputs, name="softtree")


def behind(backbone: keras.Model, head: keras.Model) -> keras.Model:
    """An assembled model's own layers after a backbone, so that the result is as flat."""
    return assemble(backbone.input_shape[1:], [backbone, *head.layers[1:]])


def mlp_head(features: Tensor, hidden_units: int, outputs: int, *, softmax: bool = True) -> Tensor:
    """One hidden ReLU layer, then the outputs. With `hidden_units=0` it is a plain dense head."""
    if hidden_units:
        features = layers.Dense(hidden_units, "relu", name="hidden")(features)
    activation = "softmax" if softmax else None
    return layers.Dense(outputs, activation, name="head", dtype="float32")(features)

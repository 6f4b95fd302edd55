"""A model, opened up at its last tree."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_softtree.errors import InputError
from keras_softtree.export.endpoint import Endpoint, ModelOrRun, open_keras
from keras_softtree.layers import SoftTree
from keras_softtree.layers.finding import all_layers, head_tree
from keras_softtree.layers.observing import TreeCall, observe_trees
from keras_softtree.scoring import KerasPredictor

_KEEP_PIXELS_IN_PLACE = (
    keras.Model,
    keras.layers.InputLayer,
    keras.layers.Rescaling,
    keras.layers.Normalization,
    keras.layers.Flatten,
    keras.layers.Dropout,
)


class Subject:
    """A model with one input, whose last tree sees one feature vector for each row."""

    def __init__(
        self,
        model: ModelOrRun,
        class_names: Sequence[str] | None = None,
        white: float | None = None,
    ) -> None:
        self.model, class_names, white = open_keras(model, class_names, white)
        head_tree(self.model)
        endpoint = Endpoint(self.model, None, class_names, white)
        if endpoint.schema is None:
            raise InputError("Reading a tree needs a model with one input and one flat output.")
        self.schema = endpoint.schema
        call = self.call(tf.zeros((1, *self.schema.input_shape)))
        if len(call.inputs.shape) != 2:
            raise InputError("Reading a tree needs it to see one feature vector for each row.")
        self.tree: SoftTree = call.tree
        self._features = tf.function(
            lambda inputs: tf.cast(self.call(inputs).inputs, tf.float32),
            [tf.TensorSpec((None, *self.schema.input_shape))],
            autograph=False,
        )

    @cached_property
    def predictor(self) -> KerasPredictor:
        return KerasPredictor(self.model, self.schema)

    @property
    def has_images(self) -> bool:
        return len(self.schema.input_shape) in (2, 3)

    @cached_property
    def gate_weights(self) -> np.ndarray | None:
        """`(gates, *input_shape)` if the gates see the inputs themselves, with no backbone."""
        own = all_layers(self.tree)
        others = [layer for layer in all_layers(self.model) if layer not in own]
        kernel = self.tree.gates.kernel.numpy()
        if len(kernel) != np.prod(self.schema.input_shape):
            return None
        in_place = all(isinstance(layer, _KEEP_PIXELS_IN_PLACE) for layer in others)
        return kernel.T.reshape(-1, *self.schema.input_shape) if in_place else None

    def call(self, inputs: Any) -> TreeCall:
        with observe_trees() as calls:
            self.model(inputs, training=False)
        return calls[-1]

    def features(self, inputs: np.ndarray) -> np.ndarray:
        """What the tree sees."""
        return np.asarray(self._features(inputs))

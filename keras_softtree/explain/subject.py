"""A model, opened up at its last tree."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_softtree.errors import InputError
from keras_softtree.export.endpoint import Endpoint, ModelOrRun, open_keras
from keras_softtree.layers import ClassicTrees, SoftTree, TableFeatures
from keras_softtree.layers.finding import all_layers
from keras_softtree.layers.observing import TreeCall, observe_trees
from keras_softtree.layers.table_features import Feature
from keras_softtree.scoring import KerasPredictor
from keras_softtree.trees import TreeShape

_KEEP_VALUES = (keras.Model, keras.layers.InputLayer, keras.layers.Flatten, keras.layers.Dropout)
_KEEP_PIXELS_IN_PLACE = (*_KEEP_VALUES, keras.layers.Rescaling, keras.layers.Normalization)


def has_single_tree(model: keras.Model) -> bool:
    """Whether the last tree layer is one soft or classic tree."""
    trees = [layer for layer in all_layers(model) if isinstance(layer, SoftTree | ClassicTrees)]
    return bool(trees) and trees[-1].is_one_tree


class Subject:
    """A model with one input, whose last tree sees one feature vector for each row."""

    def __init__(
        self,
        model: ModelOrRun,
        class_names: Sequence[str] | None = None,
        white: float | None = None,
    ) -> None:
        endpoint = Endpoint(open_keras(model, class_names, white))
        self.model, self.refuses_nan = endpoint.model, endpoint.refuses_nan
        if not has_single_tree(self.model):
            raise InputError(
                f"This needs a model with a SoftTree layer or a CART tree. '{self.model.name}' has "
                "none, or a forest."
            )
        if endpoint.schema is None:
            raise InputError("Reading a tree needs a model with one input and one flat output.")
        self.schema = endpoint.schema
        call = self.call(tf.zeros((1, *self.schema.input_shape)))
        if len(call.inputs.shape) != 2:
            raise InputError("Reading a tree needs it to see one feature vector for each row.")
        self.tree: Any = call.tree
        self.is_classic = isinstance(self.tree, ClassicTrees)
        self.shape: TreeShape
        self._places: dict[int, int]
        self.shape, self._places = self.tree.layout() if self.is_classic else (self.tree.shape, {})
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
        if self.is_classic or not self._only_after(_KEEP_PIXELS_IN_PLACE):
            return None
        kernel = self.tree.gates.kernel.numpy()
        fits = len(kernel) == np.prod(self.schema.input_shape)
        return kernel.T.reshape(-1, *self.schema.input_shape) if fits else None

    @cached_property
    def terms(self) -> tuple[Feature, ...]:
        """What each feature of the tree is. Empty if its gates cannot be put as rules."""
        if self.schema.columns is not None:
            return next(x for x in self.model.layers if isinstance(x, TableFeatures)).features
        if self.is_classic and self._only_after(_KEEP_VALUES):
            return tuple(Feature(index, "raw") for index in range(self.tree.sizes["features"]))
        return ()

    @cached_property
    def classic_splits(self) -> dict[int, tuple[int, float, bool]]:
        """Each gate's feature and threshold, and whether a missing value goes left."""
        tree, places = self.tree, self._places
        missing, left, _ = tree.branches.numpy().reshape(-1, 3).T
        splits = list(
            zip(tree.feature.numpy(), tree.threshold.numpy(), missing == left, strict=True)
        )
        return {node: splits[places[node]] for node in self.shape.gate_nodes}

    def input_name(self, index: int) -> str:
        if self.schema.columns:
            return self.schema.columns[index].name
        names = self.tree.feature_names if self.is_classic else None
        return names[index] if names else f"x[{index}]"

    def _only_after(self, kinds: tuple[type, ...]) -> bool:
        own = all_layers(self.tree)
        return all(isinstance(x, kinds) for x in all_layers(self.model) if x not in own)

    def call(self, inputs: Any) -> TreeCall:
        with observe_trees() as calls:
            self.model(inputs, training=False)
        return calls[-1]

    def features(self, inputs: np.ndarray) -> np.ndarray:
        """What the tree sees."""
        return np.asarray(self._features(inputs))

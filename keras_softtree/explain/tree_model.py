"""A model whose last tree is to be explained."""

from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_softtree.data.schema import INPUTS
from keras_softtree.errors import InputError
from keras_softtree.layers import TableFeatures
from keras_softtree.layers.finding import all_layers
from keras_softtree.layers.table_features import Feature
from keras_softtree.layers.tree_layer import TreeCall
from keras_softtree.models.loaded import LoadedModel
from keras_softtree.opening import predictor_of
from keras_softtree.rules import RuleSet
from keras_softtree.rules.classic import on_columns
from keras_softtree.scoring import Predictor
from keras_softtree.trees.questions import Questions
from keras_softtree.trees.splits import HardSplits, LinearSplits

_KEEP_VALUES = (keras.Model, keras.layers.InputLayer, keras.layers.Flatten, keras.layers.Dropout)
_KEEP_PIXELS_IN_PLACE = (*_KEEP_VALUES, keras.layers.Rescaling, keras.layers.Normalization)


def has_single_tree(loaded: LoadedModel) -> bool:
    return bool(loaded.trees) and loaded.trees[-1].is_single_tree


class TreeModel:
    """A model with one input, whose last tree sees one feature vector for each row."""

    def __init__(self, loaded: LoadedModel) -> None:
        self.loaded, self.model = loaded, loaded.model
        if not has_single_tree(loaded):
            raise InputError(
                f"This needs a model with a SoftTree, a ClassTree, rules or a CART tree. "
                f"'{self.model.name}' has none, or a forest. A dense head can be converted. "
                "For a table, train with `head='tree'`."
            )
        self.schema = loaded.flat_schema()
        call = self.call(tf.zeros((1, *self.schema.input_shape)))
        if len(call.inputs.shape) != 2:
            raise InputError("Reading a tree needs it to see one feature vector for each row.")
        self.tree, self.width, self.splits = call.tree, call.inputs.shape[1], call.tree.splits()
        self.shape = self.splits.shape
        self._features = tf.function(
            lambda inputs: tf.cast(self.call(inputs).inputs, tf.float32),
            [tf.TensorSpec((None, *self.schema.input_shape))],
            autograph=False,
        )

    @cached_property
    def predictor(self) -> Predictor:
        return predictor_of(self.loaded)

    @cached_property
    def questions(self) -> Questions | None:
        hierarchy, names = self.schema.hierarchy, self.schema.class_names
        return Questions(hierarchy, names) if hierarchy and names else None

    @property
    def has_images(self) -> bool:
        """A user's model may take grey images with no channel axis."""
        return self.schema.is_image or len(self.schema.input_shape) == 2

    @cached_property
    def gate_weights(self) -> np.ndarray | None:
        """`(gates, *input_shape)` if the gates weigh the inputs themselves, with no backbone."""
        direct = self.width == self.schema.input_size and self._only_after(_KEEP_PIXELS_IN_PLACE)
        if direct and isinstance(self.splits, LinearSplits):
            return self.splits.kernel.T.reshape(-1, *self.schema.input_shape)
        return None

    @cached_property
    def terms(self) -> tuple[Feature, ...]:
        """What each feature of the tree is. Empty if they come from a backbone."""
        if isinstance(self.splits, HardSplits) and self._only_after(_KEEP_VALUES):
            return tuple(Feature(index, "raw") for index in range(self.width))
        if self.schema.is_table and self._only_after((*_KEEP_VALUES, TableFeatures)):
            return next(x for x in self.model.layers if isinstance(x, TableFeatures)).features
        return ()

    @cached_property
    def rules(self) -> RuleSet | None:
        """None unless they give the model's own answers."""
        splits, columns = self.splits, self.schema.columns
        if not isinstance(splits, HardSplits) or not self.terms:
            return None
        if getattr(self.tree, "zero_is_missing", False):
            return None
        gates = {n: on_columns(gate, self.terms, columns) for n, gate in splits.gates.items()}
        values = np.asarray(self.loaded.link(splits.values))
        return RuleSet(splits._replace(gates=gates, values=values), self.schema)

    def _only_after(self, kinds: tuple[type, ...]) -> bool:
        own = all_layers(self.tree)
        return all(isinstance(x, kinds) for x in all_layers(self.model) if x not in own)

    def call(self, inputs: Any) -> TreeCall:
        return self.loaded.forward({INPUTS: inputs})[1][-1]

    def features(self, inputs: np.ndarray) -> np.ndarray:
        """What the tree sees."""
        return np.asarray(self._features(inputs))

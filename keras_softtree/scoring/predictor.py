"""One way to ask any model, Keras or exported, for its answers."""

from typing import Any, NamedTuple, Protocol

import keras
import numpy as np
import tensorflow as tf

from keras_softtree.columns import behind_columns
from keras_softtree.data import Schema
from keras_softtree.layers import ClassicTrees
from keras_softtree.layers.finding import find_trees, routed
from keras_softtree.layers.observing import TreeCall, observe_trees
from keras_softtree.scoring.runtime import require_tensorflow, without_tf32

_LEAF_VALUES_PER_CALL = 20_000_000


class Answers(NamedTuple):
    outputs: np.ndarray
    """`(rows, outputs)` probabilities or values."""
    leaf: np.ndarray | None = None
    """The leaf that each row reaches, if there is a single tree."""
    one_path: np.ndarray | None = None
    """The outputs under hard routing, if both routings can be had."""
    mixture: np.ndarray | None = None
    """The outputs under soft routing, likewise."""


class Predictor(Protocol):
    schema: Schema

    def __call__(self, inputs: np.ndarray) -> Answers: ...


class KerasPredictor:
    """Answers from a Keras model, routed as asked or else as the model is set."""

    def __init__(self, model: keras.Model, schema: Schema, routing: str | None = None) -> None:
        require_tensorflow()
        self.schema = schema
        model = behind_columns(model) if schema.columns else model  # It may be a bare layer.

        def answer(inputs: Any) -> dict[str, Any]:
            with routed(model, routing), observe_trees() as calls:
                answers = {"outputs": model(inputs, training=False)}
            if calls and len(calls[-1].inputs.shape) == 2:
                head = calls[-1]
                if head.tree.is_one_tree:
                    answers["leaf"] = head.tree.leaf_index(head.inputs)
                if head.outputs is answers["outputs"] and not isinstance(head.tree, ClassicTrees):
                    answers |= _both_routings(head, answers.get("leaf"))
            return answers

        spec = tf.TensorSpec((None, *schema.input_shape))
        self._answer = tf.function(answer, autograph=False).get_concrete_function(spec)
        sizes = [tree.leaves.num_leaves * tree.leaves.units for tree in find_trees(model)]
        self._rows_per_call = max(1, _LEAF_VALUES_PER_CALL // max(sizes, default=1))

    @without_tf32()
    def __call__(self, inputs: np.ndarray) -> Answers:
        size = self._rows_per_call
        parts = [
            self._answer(tf.cast(inputs[start : start + size], tf.float32))
            for start in range(0, len(inputs), size)
        ]
        return Answers(**{key: np.concatenate([part[key] for part in parts]) for key in parts[0]})


def _both_routings(call: TreeCall, leaf: Any) -> dict[str, Any]:
    tree: Any = call.tree
    if tree.linear_leaves and tree.is_one_tree and not call.one_path and call.mixture:
        # Mixing has worked out every leaf, and doing so again would cost as much.
        values = tf.gather(call.mixture.leaves, leaf, batch_dims=1)
        other = tf.nn.softmax(values) if tree.num_classes else tf.cast(values, call.outputs.dtype)
    else:
        with routed(tree, "soft" if call.one_path else "hard"):
            other = tree(call.inputs)
    names = ("one_path", "mixture") if call.one_path else ("mixture", "one_path")
    return dict(zip(names, (call.outputs, other), strict=True))

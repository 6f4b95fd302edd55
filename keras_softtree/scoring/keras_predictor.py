"""Answers from a Keras model, with each row's leaf and both routings where it has them."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_softtree.data import Schema
from keras_softtree.layers.column_codes import behind_columns
from keras_softtree.layers.finding import find_trees, record_calls, routed
from keras_softtree.layers.paths import answer_path
from keras_softtree.layers.tree_layer import TreeCall
from keras_softtree.runtime import require_tensorflow, without_tf32
from keras_softtree.scoring.predictor import Answers

_LEAF_VALUES_PER_CALL = 20_000_000


class KerasPredictor:
    """Routes as asked, or else as the model is set. `link` is applied to all outputs."""

    def __init__(
        self,
        model: keras.Layer,
        schema: Schema,
        routing: str | None = None,
        link: Callable[[Any], Any] = tf.identity,
    ) -> None:
        require_tensorflow()
        self.schema = schema
        model = behind_columns(model) if schema.is_table else model  # It may be a bare layer.
        trees = find_trees(model)

        def answer(inputs: Any) -> dict[str, Any]:
            with routed(model, routing), record_calls(trees) as calls:
                outputs = model(inputs, training=False)
            answers, leaf, path = {"outputs": outputs}, None, {}
            if calls and len((last := calls[-1]).inputs.shape) == 2:
                if last.tree.is_single_tree:
                    leaf = last.tree.leaf_index(last.inputs)
                    path = {"leaf": leaf, **answer_path(last, leaf)}
                if last.outputs is outputs and len(last.tree.routings) > 1:
                    answers |= _both_routings(last, leaf)
            return {name: link(values) for name, values in answers.items()} | path

        spec = tf.TensorSpec((None, *schema.input_shape))
        self._answer = tf.function(answer, autograph=False).get_concrete_function(spec)
        largest = max((tree.values_per_row for tree in trees), default=1)
        self._rows_per_call = max(1, _LEAF_VALUES_PER_CALL // largest)

    @without_tf32()
    def __call__(self, inputs: np.ndarray) -> Answers:
        size = self._rows_per_call
        parts = [
            self._answer(tf.cast(inputs[start : start + size], tf.float32))
            for start in range(0, len(inputs), size)
        ]
        answers = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        for key in (
            answers.keys() & {"outputs", "one_path", "mixture"} if self.schema.origin else ()
        ):
            answers[key] = answers[key] + np.array(self.schema.origin)
        return Answers(**answers)


def _both_routings(call: TreeCall, leaf: Any) -> dict[str, Any]:
    tree, leaves = call.tree, call.mixture.leaves
    if leaf is not None and leaves is not None and leaves.shape[0] != 1:
        # Mixing has computed every leaf for every row, and doing so again would cost as much.
        other = tree.activate(tf.gather(leaves, leaf, batch_dims=1))
    else:
        with routed(tree, "soft" if call.hard else "hard"):
            other = tree(call.inputs)
    names = ("one_path", "mixture") if call.hard else ("mixture", "one_path")
    return dict(zip(names, (call.outputs, other), strict=True))

"""A fitted estimator's outputs, from a graph that is traced once and is not pickled."""

from typing import Any

import keras
import numpy as np

from keras_softtree.data import Schema
from keras_softtree.layers.finding import find_trees
from keras_softtree.runtime import require_tensorflow, without_tf32
from keras_softtree.scoring import Answers

_BATCH_ROWS, _BATCH_VALUES = 2048, 20_000_000
# The last rows of a batch of another size are rounded differently, so order would matter.
_ROW_MULTIPLE = 64
# XLA is three times as fast. But it takes 0.4 s to compile, and never frees what that needs.
_FEWEST_XLA_ROWS = 50_000


class OutputPredictor:
    """A `Predictor` that gives the outputs alone, in float64, for a model that takes codes."""

    def __init__(self, model: keras.Model, schema: Schema) -> None:
        self.model, self.schema = model, schema
        self._graphs: dict[bool, Any] = {}
        fitting = _BATCH_VALUES // max(tree.values_per_row for tree in find_trees(model))
        self._batch_rows = min(_BATCH_ROWS, fitting - fitting % _ROW_MULTIPLE or _ROW_MULTIPLE)

    @without_tf32()
    def __call__(self, inputs: np.ndarray) -> Answers:
        require_tensorflow()
        import tensorflow as tf

        xla = len(inputs) >= _FEWEST_XLA_ROWS and not tf.config.get_visible_devices("GPU")
        if xla not in self._graphs:
            function = tf.function(self.model, jit_compile=xla, autograph=False)
            spec = tf.TensorSpec((None, *self.schema.input_shape))
            self._graphs[xla] = function.get_concrete_function(spec)
        size = self._batch_rows
        padded = np.pad(inputs, ((0, -len(inputs) % (size if xla else _ROW_MULTIPLE)), (0, 0)))
        batches = (padded[start : start + size] for start in range(0, len(padded), size))
        parts = [self._graphs[xla](tf.constant(batch, tf.float32)) for batch in batches]
        outputs = np.concatenate(parts, dtype=np.float64)[: len(inputs)]
        return Answers(outputs + (self.schema.origin or 0))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_graphs": {}}

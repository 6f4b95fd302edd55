"""Which values of an input moved the gates on its path."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_softtree.explain.tree_model import TreeModel
from keras_softtree.trees.splits import HardSplits

_INTEGRATION_STEPS = 32


def path_evidence(
    source: TreeModel, row: np.ndarray, baseline: np.ndarray | float, path: list[int]
) -> np.ndarray:
    """`(gates, *row.shape)`: how far each value pushed each gate towards the path's next node."""
    gates = [source.shape.position[node] for node in path[:-1]]
    signs = [1.0 if node % 2 else -1.0 for node in path[1:]]

    def logits_of(features: Any) -> Any:
        return tf.gather(source.tree.gate_logits(features), gates, axis=1) * signs

    if source.rules:
        read = np.zeros((len(gates), row.size))
        for own, node in zip(read, path, strict=False):
            own[[term.column for term in source.rules.splits.gates[node].terms]] = 1
        return read.reshape(-1, *row.shape)
    # No gradient passes through a threshold, or to a category.
    if isinstance(source.splits, HardSplits) or (source.schema.is_table and not source.terms):
        return np.zeros((len(gates), *row.shape))
    if not source.terms:
        return _integrated_gradients(
            lambda line: logits_of(source.call(line).inputs), row, baseline
        )
    # Features are centred, so these pushes are from the mean row.
    pushes = _integrated_gradients(logits_of, source.features(row[None])[0], 0.0)
    columns = [term.column for term in source.terms]
    return np.array([np.bincount(columns, push, row.size).reshape(row.shape) for push in pushes])


def _integrated_gradients(
    logits_of: Callable[[Any], Any], row: np.ndarray, baseline: np.ndarray | float
) -> np.ndarray:
    change = (row - baseline).astype(np.float32)
    fractions = (np.arange(_INTEGRATION_STEPS, dtype=np.float32) + 0.5) / _INTEGRATION_STEPS
    line = tf.constant(row - np.multiply.outer(1 - fractions, change))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(line)
        on_path = tf.unstack(logits_of(line), axis=1)
    gradients = [tape.gradient(logit, line, unconnected_gradients="zero") for logit in on_path]
    return np.asarray(np.mean(gradients, axis=1) * change)

"""Which values of an input moved the gates on its path."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_softtree.explain.tree_model import TreeModel
from keras_softtree.trees.splits import ThresholdSplits

_INTEGRATION_STEPS = 32


def leftward_evidence(
    source: TreeModel, row: np.ndarray, baseline: np.ndarray | float, gates: list[int]
) -> np.ndarray:
    """`(gates, *row.shape)`: how far each value pushed each of these gates towards the left."""
    tree = source.tree
    if not source.terms:
        if isinstance(source.splits, ThresholdSplits):  # No gradient passes through a threshold.
            return np.zeros((len(gates), *row.shape))
        return _integrated_gradients(
            lambda line: tree.gate_logits(source.call(line).inputs), row, baseline, gates
        )
    features = source.features(row[None])[0]
    if isinstance(source.splits, ThresholdSplits):
        pushes = np.zeros((len(gates), len(features)))
        pushes[range(len(gates)), source.splits.feature[gates]] = 1
    else:  # Features are centred, so these pushes are from the mean row.
        pushes = _integrated_gradients(tree.gate_logits, features, 0.0, gates)
    columns = [term.column for term in source.terms]
    return np.array([np.bincount(columns, push, row.size).reshape(row.shape) for push in pushes])


def _integrated_gradients(
    logits_of: Callable[[Any], Any], row: np.ndarray, baseline: np.ndarray | float, gates: list[int]
) -> np.ndarray:
    change = (row - baseline).astype(np.float32)
    fractions = (np.arange(_INTEGRATION_STEPS, dtype=np.float32) + 0.5) / _INTEGRATION_STEPS
    line = tf.constant(row - np.multiply.outer(1 - fractions, change))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(line)
        on_path = tf.unstack(tf.gather(logits_of(line), gates, axis=1), axis=1)
    gradients = [tape.gradient(logit, line, unconnected_gradients="zero") for logit in on_path]
    return np.asarray(np.mean(gradients, axis=1) * change)

"""Why one input got its answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from keras_softtree.columns import Column
from keras_softtree.data import load_inputs
from keras_softtree.data.loading import check_scale
from keras_softtree.data.store import RowStore
from keras_softtree.errors import InputError
from keras_softtree.explain.tree_model import TreeModel
from keras_softtree.opening import ModelSource, load_model
from keras_softtree.runtime import without_tf32
from keras_softtree.trees.shape import path_to
from keras_softtree.trees.splits import LinearSplits

_INTEGRATION_STEPS = 32


@dataclass(frozen=True, eq=False)
class Step:
    node: int
    went_left: bool
    probability: float
    """Of the branch taken."""
    evidence: np.ndarray
    """Shaped like the input: how far each value pushed the gate's logit towards that branch."""


@dataclass(frozen=True, eq=False)
class Decision:
    inputs: np.ndarray
    outputs: np.ndarray
    prediction: str
    steps: list[Step]
    leaf: int
    leaf_probability: float
    runner_up: int
    """The likeliest leaf besides `leaf`."""
    runner_up_probability: float
    columns: tuple[Column, ...] | None = None

    def reason(self, step: Step) -> str:
        """For a table, the cells that most moved a gate towards the branch taken."""
        order = [i for i in np.argsort(-step.evidence.ravel())[:2] if step.evidence.flat[i] > 0]
        columns = self.columns
        return ", ".join(cell_text(columns[i], self.inputs[i]) for i in order) if columns else ""

    def __str__(self) -> str:
        turns = [
            f"gate {step.node}: {'left' if step.went_left else 'right'} with {step.probability:.3f}"
            + (f", as {reason}" if (reason := self.reason(step)) else "")
            for step in self.steps
        ]
        ending = f"leaf {self.leaf} with {self.leaf_probability:.3f}"
        if self.runner_up_probability:
            ending += (
                f"; the runner-up is leaf {self.runner_up} with {self.runner_up_probability:.3f}"
            )
        return "\n".join([f"prediction: {self.prediction}", *turns, ending])


def explain_input(
    model: ModelSource,
    row: np.ndarray | Mapping[str, Any] | pd.Series,
    *,
    baseline: np.ndarray | float = 0.0,
    class_names: Sequence[str] | None = None,
) -> Decision:
    """Follow one input down a model's last tree.

    The evidence is the integrated gradient (Sundararajan, Taly and Yan, 2017) of each gate's
    logit. It sums to about the change in that logit from `baseline` to the input. For a table it
    is each column's exact part of the logit, measured from the mean training row.

    Args:
        model: A run folder, a `.keras` file or a Keras model.
        row: One input, with no batch axis, or a table's cells by column.
        baseline: The input that stands for "nothing": black by default, or say the mean image.
        class_names: For a Keras model, the names of its classes.
    """
    source = TreeModel(load_model(model, class_names))
    if isinstance(row, Mapping | pd.Series):
        row = load_inputs(pd.DataFrame([dict(row)]), source.schema).inputs()[0]
    row = _checked(source, np.asarray(row, np.float32))
    if not source.schema.is_table:
        check_scale(RowStore.of(row[None]), source.schema, "the row")
    return decide(source, row, baseline)


@without_tf32()
def decide(source: TreeModel, row: np.ndarray, baseline: np.ndarray | float) -> Decision:
    tree, shape, schema = source.tree, source.shape, source.schema
    features = source.features(row[None])
    leaf = int(tree.leaf_index(features)[0])
    path = path_to(shape.leaf_nodes[leaf])
    gates = [shape.position[node] for node in path[:-1]]
    went_left = np.array(path[1:]) % 2 == 1
    towards_taken = np.where(went_left, 1, -1)

    reach, splits = np.asarray(tree.leaf_probabilities(features))[0], source.splits
    if isinstance(splits, LinearSplits):
        kernel = splits.kernel[:, gates]
        logits = (features[0] @ kernel + splits.bias[gates]) * towards_taken
        taken, pushes = np.exp(-np.logaddexp(0, -logits)), kernel.T * features
    else:
        taken, pushes = np.ones(len(gates)), np.zeros((len(gates), features.shape[1]))
        pushes[range(len(gates)), splits.feature[gates]] = towards_taken
    evidence: list[np.ndarray]
    if source.terms:  # Features are centred, so these pushes are from the mean row.
        columns = [term.column for term in source.terms]
        evidence = [np.bincount(columns, push, row.size).reshape(row.shape) for push in pushes]
    elif isinstance(splits, LinearSplits):
        evidence = _integrated_gradients(source, row, baseline, kernel)
    else:
        evidence = [np.zeros(row.shape)] * len(gates)  # No gradient passes through a threshold.
    steps = [
        Step(
            node,
            bool(went_left[i]),
            float(taken[i]),
            evidence[i] * towards_taken[i],
        )
        for i, node in enumerate(path[:-1])
    ]

    outputs = source.predictor(row[None]).outputs[0]
    other = next(int(index) for index in np.argsort(-reach, kind="stable") if index != leaf)
    names = schema.class_names
    prediction = names[outputs.argmax()] if names else values_text(outputs)
    chances = (float(reach[leaf]), other, float(reach[other]))
    return Decision(row, outputs, prediction, steps, leaf, *chances, schema.columns)


def _checked(source: TreeModel, row: np.ndarray) -> np.ndarray:
    shape = source.schema.input_shape
    if np.squeeze(row).shape != tuple(size for size in shape if size != 1):
        raise InputError(f"The model takes rows of shape {shape}. Received: {row.shape}.")
    if (source.loaded.refuses_nan or not source.terms) and not np.isfinite(row).all():
        raise InputError("The row has NaN or infinite values.")
    return row.reshape(shape)


def _integrated_gradients(
    source: TreeModel, row: np.ndarray, baseline: np.ndarray | float, kernel: np.ndarray
) -> list[np.ndarray]:
    change = (row - baseline).astype(np.float32)
    fractions = (np.arange(_INTEGRATION_STEPS, dtype=np.float32) + 0.5) / _INTEGRATION_STEPS
    line = tf.constant(row - np.multiply.outer(1 - fractions, change))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(line)
        features = tf.cast(source.call(line).inputs, tf.float32)
        on_path = tf.unstack(features @ kernel.astype(np.float32), axis=1)
    gradients = [tape.gradient(logit, line, unconnected_gradients="zero") for logit in on_path]
    return [np.mean(gradient, axis=0) * change for gradient in gradients]


def cell_text(column: Column, code: float) -> str:
    if np.isnan(code):
        return f"{column.name} is missing"
    value = f"{code:.7g}" if column.categories is None else column.cells(np.array([code]))[0]
    return f"{column.name} = {value}"


def values_text(values: np.ndarray) -> str:
    return ", ".join(f"{value:.4g}" for value in values[:4]) + (", …" if len(values) > 4 else "")

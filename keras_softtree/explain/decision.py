"""Why one input got its answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from keras_softtree.errors import InputError
from keras_softtree.explain.subject import Subject
from keras_softtree.export.endpoint import ModelOrRun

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

    def __str__(self) -> str:
        turns = [
            f"gate {step.node}: {'left' if step.went_left else 'right'} with {step.probability:.3f}"
            for step in self.steps
        ]
        ending = (
            f"leaf {self.leaf} with {self.leaf_probability:.3f}; the runner-up is leaf "
            f"{self.runner_up} with {self.runner_up_probability:.3f}"
        )
        return "\n".join([f"prediction: {self.prediction}", *turns, ending])


def explain_input(
    model: ModelOrRun,
    row: np.ndarray,
    *,
    baseline: np.ndarray | float = 0.0,
    class_names: Sequence[str] | None = None,
) -> Decision:
    """Follow one input down a model's last tree.

    The evidence is the integrated gradient (Sundararajan, Taly and Yan, 2017) of each gate's
    logit. It sums to about the change in that logit from `baseline` to the input.

    Args:
        model: A run folder or a Keras model.
        row: One input, with no batch axis.
        baseline: The input that stands for "nothing": black by default, or say the mean image.
        class_names: For a Keras model, the names of its classes.
    """
    return decide(Subject(model, class_names), row, baseline)


def decide(subject: Subject, row: np.ndarray, baseline: np.ndarray | float) -> Decision:
    tree, shape = subject.tree, subject.schema.input_shape
    row = np.asarray(row, np.float32)
    if np.squeeze(row).shape != tuple(size for size in shape if size != 1):
        raise InputError(f"The model takes rows of shape {shape}. Received: {row.shape}.")
    if not np.isfinite(row).all():
        raise InputError("The row has NaN or infinite values.")
    row = row.reshape(shape)
    features = subject.features(row[None])
    path = list(dict.fromkeys(np.asarray(tree.decision_path(features))[0].tolist()))
    left = np.asarray(tree.gates(features), np.float32)[0]

    change = (row - baseline).astype(np.float32)
    fractions = (np.arange(_INTEGRATION_STEPS, dtype=np.float32) + 0.5) / _INTEGRATION_STEPS
    line = tf.constant(row - np.multiply.outer(1 - fractions, change))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(line)
        logits = tree.gates(subject.call(line).inputs, logits=True)
        on_path = [logits[:, tree.shape.position[node]] for node in path[:-1]]
    steps = []
    for node, child, logit in zip(path, path[1:], on_path, strict=False):
        gradient = tape.gradient(logit, line, unconnected_gradients="zero")
        push, share = np.mean(gradient, axis=0) * change, float(left[tree.shape.position[node]])
        went_left = child == 2 * node + 1
        steps.append(
            Step(node, True, share, push) if went_left else Step(node, False, 1 - share, -push)
        )

    outputs = subject.predictor(row[None]).outputs[0]
    reach = np.asarray(tree.leaf_probabilities(features))[0]
    leaf = tree.shape.position[path[-1]] - tree.shape.num_gates
    other = next(int(index) for index in np.argsort(-reach, kind="stable") if index != leaf)
    names = subject.schema.class_names
    prediction = names[outputs.argmax()] if names else values_text(outputs)
    return Decision(
        row, outputs, prediction, steps, leaf, float(reach[leaf]), other, float(reach[other])
    )


def values_text(values: np.ndarray) -> str:
    return ", ".join(f"{value:.4g}" for value in values[:4]) + (", …" if len(values) > 4 else "")

"""Why one input got its answer."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_softtree.columns import Column
from keras_softtree.data import load_inputs
from keras_softtree.data.loading import check_scale
from keras_softtree.data.store import RowStore
from keras_softtree.errors import InputError
from keras_softtree.explain.evidence import path_evidence
from keras_softtree.explain.rules import threshold_rule
from keras_softtree.explain.tree_model import TreeModel
from keras_softtree.explain.words import cell_text, side_of, values_text
from keras_softtree.layers import ClassTree
from keras_softtree.names import one_line
from keras_softtree.opening import ModelSource, load_model
from keras_softtree.runtime import without_tf32
from keras_softtree.scoring.calibration import DOUBTFUL
from keras_softtree.trees.shape import path_to
from keras_softtree.trees.splits import ThresholdSplits


@dataclass(frozen=True, eq=False)
class Step:
    node: int
    went_left: bool
    probability: float
    """Of the branch taken."""
    evidence: np.ndarray
    """Shaped like the input: how far each value pushed the gate's logit towards that branch."""
    question: str
    answer: str

    @property
    def is_doubtful(self) -> bool:
        return self.probability < DOUBTFUL


class Alternative(NamedTuple):
    prediction: str
    probability: float


@dataclass(frozen=True, eq=False)
class Decision:
    inputs: np.ndarray
    outputs: np.ndarray
    prediction: str
    probability: float | None
    """Of the prediction. None for regression."""
    alternative: Alternative | None
    """The likeliest other class."""
    steps: list[Step]
    leaf: int
    leaf_probability: float
    """The product of the steps."""
    leaf_class: str | None
    """The class that the leaf stands for, in a tree with a hierarchy."""
    is_mixture: bool
    """Whether other leaves have a part in the answer."""
    runner_up: int
    """The likeliest leaf besides `leaf`."""
    runner_up_probability: float
    columns: tuple[Column, ...] | None = None

    def reason(self, step: Step) -> str:
        """For a table, the cells that most moved a gate towards the branch taken."""
        order = [i for i in np.argsort(-step.evidence.ravel())[:2] if step.evidence.flat[i] > 0]
        columns = self.columns
        return ", ".join(cell_text(columns[i], self.inputs[i]) for i in order) if columns else ""

    def remarks(self) -> list[str]:
        """How the path relates to the answer, and what else the answer could be."""
        if self.is_mixture:
            sentences = [f"This path carries {self.leaf_probability:.1%} of the answer."]
        else:
            sentences = [f"The steps multiply to {self.leaf_probability:.3f}."]
        if self.leaf_class not in (None, self.prediction):
            sentences.append(f"It ends at {self.leaf_class}, but the leaves overrule that.")
        if (other := self.alternative) and other.probability:
            chance = f"{other.probability:.3f}" if other.probability >= 5e-4 else "under 0.001"
            sentences.append(f"The likeliest other answer is {other.prediction}, with {chance}.")
        return sentences

    def to_json(self) -> dict[str, Any]:
        """What `softtree why --json` prints."""
        steps = [
            {
                "question": step.question,
                "answer": step.answer,
                "probability": step.probability,
                "node": step.node,
                **({"reason": self.reason(step)} if self.columns else {}),
            }
            for step in self.steps
        ]
        return {
            "prediction": self.prediction,
            "probability": self.probability,
            "steps": steps,
            "path_probability": self.leaf_probability,
            "is_mixture": self.is_mixture,
            "leaf": self.leaf,
            "leaf_class": self.leaf_class,
            "alternative": self.alternative and self.alternative._asdict(),
            **({"values": self.outputs.tolist()} if self.probability is None else {}),
        }

    def __str__(self) -> str:
        chance = "" if self.probability is None else f", with {self.probability:.3f}"
        turns = [
            f"  {step.probability:.3f}  {step.question}  → {step.answer}"
            + (f", as {reason}" if (reason := self.reason(step)) else "")
            + ("  (doubtful)" if step.is_doubtful else "")
            for step in self.steps
        ]
        lines = [f"Prediction: {self.prediction}{chance}", *turns, *self.remarks()]
        return "\n".join(one_line(line, 1000) for line in lines)


def explain_input(
    model: ModelSource,
    row: np.ndarray | Mapping[str, Any] | pd.Series,
    *,
    baseline: np.ndarray | float = 0.0,
    class_names: Sequence[str] | None = None,
) -> Decision:
    """Follow one input down a model's last tree.

    A class tree is followed to its prediction, so the steps multiply to that probability. Other
    trees are followed along their likelier branches.

    The evidence is the integrated gradient (Sundararajan, Taly and Yan, 2017) of each gate's
    logit. It sums to about the change in that logit from `baseline` to the input. For a table it
    is each column's part of the logit, measured from the mean training row.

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
def decide(source: TreeModel, row: np.ndarray, baseline: np.ndarray | float = 0.0) -> Decision:
    tree, shape, names = source.tree, source.shape, source.schema.class_names
    answers, features = source.predictor(row[None]), source.features(row[None])
    assert answers.answer_leaf is not None
    outputs, leaf = answers.outputs[0], int(answers.answer_leaf[0])
    path = path_to(shape.leaf_nodes[leaf])
    taken = np.ones(shape.depth) if answers.steps is None else answers.steps[0].astype(np.float64)
    evidence = path_evidence(source, row, baseline, path)
    steps = [
        Step(
            gate,
            child % 2 == 1,
            float(taken[level]),
            evidence[level],
            *_in_words(source, gate, child, features[0]),
        )
        for level, (gate, child) in enumerate(itertools.pairwise(path))
    ]

    reach = np.asarray(tree.leaf_probabilities(features))[0]
    other_leaf = next(int(index) for index in np.argsort(-reach, kind="stable") if index != leaf)
    likeliest = np.argsort(-outputs, kind="stable")[:2]
    ranked = [Alternative(names[k], float(outputs[k])) for k in likeliest] if names else []
    hierarchy = source.schema.hierarchy
    return Decision(
        inputs=row,
        outputs=outputs,
        prediction=ranked[0].prediction if ranked else values_text(outputs),
        probability=ranked[0].probability if ranked else None,
        alternative=ranked[1] if ranked else None,
        steps=steps,
        leaf=leaf,
        leaf_probability=float(taken.prod()),
        leaf_class=names[hierarchy.classes[leaf]] if names and hierarchy else None,
        is_mixture=tree.routing == "soft" and not isinstance(tree, ClassTree),
        runner_up=other_leaf,
        runner_up_probability=float(reach[other_leaf]),
        columns=source.schema.columns,
    )


def _in_words(source: TreeModel, gate: int, child: int, features: np.ndarray) -> tuple[str, str]:
    if source.questions:
        return source.questions.question(gate), source.questions.answer(child)
    if source.terms and isinstance(splits := source.splits, ThresholdSplits):
        rule = threshold_rule(source, splits, source.shape.position[gate], np.isnan(features))
        return f"{rule.condition}?", "yes" if child % 2 else "no"
    return f"Gate {gate}: left or right?", side_of(child)


def _checked(source: TreeModel, row: np.ndarray) -> np.ndarray:
    shape = source.schema.input_shape
    if np.squeeze(row).shape != tuple(size for size in shape if size != 1):
        raise InputError(f"The model takes rows of shape {shape}. Received: {row.shape}.")
    if (source.loaded.refuses_nan or not source.terms) and not np.isfinite(row).all():
        raise InputError("The row has NaN or infinite values.")
    return row.reshape(shape)

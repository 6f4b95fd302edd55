"""Why one input got its answer."""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_softtree.columns import Column
from keras_softtree.explain.effects import Effects
from keras_softtree.explain.evidence import path_evidence
from keras_softtree.explain.tree_model import TreeModel
from keras_softtree.explain.words import Explanation, answer_in_words, cell_text, side_of
from keras_softtree.layers import ClassTree
from keras_softtree.names import one_line
from keras_softtree.rules.changes import Counterfactual
from keras_softtree.rules.text import condition_text
from keras_softtree.runtime import without_tf32
from keras_softtree.scoring.calibration import DOUBTFUL
from keras_softtree.trees.shape import path_to
from keras_softtree.trees.splits import LinearSplits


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


@dataclass(frozen=True, eq=False)
class Decision(Explanation):
    inputs: np.ndarray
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
    effects: Effects | None = None
    """For a table: what each column does to the answer, through the gates and the leaves."""
    counterfactual: Counterfactual | None = None
    """For rules: the smallest change to the row that alters the answer, if there is one."""
    is_hard: bool = False
    """Whether each step is a condition that holds or does not."""

    def reason(self, step: Step) -> str:
        """For a table, the cells that most moved a gate towards the branch taken."""
        strongest = np.argsort(-step.evidence.ravel(), kind="stable")[: None if self.is_hard else 2]
        order = [i for i in strongest if step.evidence.flat[i] > 0]
        columns = self.columns
        return ", ".join(cell_text(columns[i], self.inputs[i]) for i in order) if columns else ""

    def remarks(self) -> list[str]:
        """How the path relates to the answer, and what else the answer could be."""
        if self.is_hard:
            sentences = [str(self.counterfactual)] if self.counterfactual else []
        elif self.is_mixture:
            sentences = [f"This path carries {self.leaf_probability:.1%} of the answer."]
        else:
            sentences = [f"The steps multiply to {self.leaf_probability:.3f}."]
        if self.leaf_class not in (None, self.prediction) and not self.answer.threshold:
            sentences.append(f"It ends at {self.leaf_class}, but the leaves overrule that.")
        return sentences + self.answer.remarks

    def to_json(self) -> dict[str, Any]:
        """What `softtree why --json` prints."""
        changed = self.counterfactual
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
        return self.answer.to_json() | {
            "steps": steps,
            "path_probability": self.leaf_probability,
            "is_mixture": self.is_mixture,
            "leaf": self.leaf,
            "leaf_class": self.leaf_class,
            **({"counterfactual": changed and changed.to_json()} if self.is_hard else {}),
            **(self.effects.as_fields() if self.effects else {}),
        }

    def __str__(self) -> str:
        turns = [
            f"  {step.probability:.3f}" * (not self.is_hard)
            + f"  {step.question}  → {step.answer}"
            + (f", as {reason}" if (reason := self.reason(step)) else "")
            + ("  (doubtful)" if step.is_doubtful else "")
            for step in self.steps
        ]
        effects = self.effects.lines() if self.effects else []
        lines = [self.answer.heading, *turns, *self.remarks(), *effects]
        return "\n".join(one_line(line, 1000) for line in lines)


@without_tf32()
def decide(
    source: TreeModel, row: np.ndarray, baseline: np.ndarray | float | None = 0.0
) -> Decision:
    """With no baseline, each step's evidence is left empty."""
    tree, shape, names = source.tree, source.shape, source.schema.class_names
    answers, features = source.predictor(row[None]), source.features(row[None])
    assert answers.answer_leaf is not None
    outputs, leaf = answers.outputs[0], int(answers.answer_leaf[0])
    path = path_to(shape.leaf_nodes[leaf])
    taken = np.ones(shape.depth) if answers.steps is None else answers.steps[0].astype(np.float64)
    evidence = (
        np.empty((len(path), 0)) if baseline is None else path_evidence(source, row, baseline, path)
    )
    steps = [
        Step(
            gate,
            child % 2 == 1,
            float(taken[level]),
            evidence[level],
            *_in_words(source, gate, child, row.ravel()),
        )
        for level, (gate, child) in enumerate(itertools.pairwise(path))
    ]

    reach = np.asarray(tree.leaf_probabilities(features))[0]
    other_leaf = next(int(index) for index in np.argsort(-reach, kind="stable") if index != leaf)
    hierarchy = source.schema.hierarchy
    return Decision(
        inputs=row,
        answer=answer_in_words(source.schema, outputs),
        steps=steps,
        leaf=leaf,
        leaf_probability=float(taken.prod()),
        leaf_class=names[hierarchy.classes[leaf]] if names and hierarchy else None,
        is_mixture=tree.routing == "soft" and not isinstance(tree, ClassTree),
        runner_up=other_leaf,
        runner_up_probability=float(reach[other_leaf]),
        columns=source.schema.columns,
        is_hard=source.rules is not None,
    )


def _in_words(source: TreeModel, gate: int, child: int, row: np.ndarray) -> tuple[str, str]:
    if source.questions:
        return source.questions.question(gate), source.questions.answer(child)
    if rules := source.rules:
        question = condition_text(rules.splits.gates[gate], rules.columns, np.isnan(row))
        return f"{question}?", "yes" if child % 2 else "no"
    if (
        source.terms
        and (columns := source.schema.columns)
        and isinstance(splits := source.splits, LinearSplits)
    ):
        variances: dict[str, float] = defaultdict(float)
        for term, weight in zip(
            source.terms, splits.kernel[:, source.shape.position[gate]], strict=True
        ):
            own = 1 if term.kind == "number" else term.centre * (1 - term.centre)
            variances[columns[term.column].name] += own * weight**2
        strongest = ", ".join(sorted(variances, key=variances.__getitem__, reverse=True)[:2])
        return f"Gate {gate}, mostly on {strongest}: left or right?", side_of(child)
    return f"Gate {gate}: left or right?", side_of(child)

"""A tree together with the data that passes through it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_softtree.data import Split, load_split
from keras_softtree.data.loading import Data
from keras_softtree.explain.importance import shuffled_columns
from keras_softtree.explain.rules import Rule, gate_rules
from keras_softtree.explain.subject import Subject
from keras_softtree.export.endpoint import ModelOrRun
from keras_softtree.scoring import score
from keras_softtree.scoring.runtime import without_tf32
from keras_softtree.trees import TreeShape
from keras_softtree.trees.shape import path_to
from keras_softtree.trees.statistics import NodeStatistics, node_statistics, rows_by_node

EXAMPLES = 6
DRAWN_DEPTH = 10
"""Nodes below this level get statistics, but no pictures."""

_RULE_VALUES = 20_000_000


@dataclass(frozen=True, eq=False)
class TreeDescription:
    """Every row sent down its likelier branches. Dictionaries are by node number."""

    subject: Subject
    split: Split
    figures: dict[str, Any]
    """As from `softtree evaluate`."""
    nodes: dict[int, NodeStatistics]
    """Only the nodes that rows reach."""
    means: dict[int, np.ndarray]
    """The mean input."""
    examples: dict[int, np.ndarray]
    """Typical rows of `split`: those nearest to the mean of a large leaf, as the tree sees them."""
    mistakes: np.ndarray
    """Rows of `split`, the most confidently wrong first."""
    rules: dict[int, Rule]
    """For a table or a CART tree: when a row goes left."""
    importance: dict[str, float]
    """For a table: as from `feature_importance`."""

    @property
    def shape(self) -> TreeShape:
        return self.subject.shape

    def children(self, node: int) -> list[int]:
        """Those that rows reach."""
        return [child for child in (2 * node + 1, 2 * node + 2) if child in self.nodes]

    def title(self, node: int) -> str:
        leaf = self.shape.position[node] - self.shape.num_gates
        return f"leaf {leaf}" if leaf >= 0 else f"gate {node}"

    def top_classes(self, node: int, count: int) -> list[tuple[int, str, float]]:
        """The number, name and share of the node's commonest classes. Empty for regression."""
        names, shares = self.subject.schema.class_names, self.nodes[node].value
        order = np.argsort(-shares, kind="stable")[:count]
        return [(int(k), names[k], float(shares[k])) for k in order if shares[k]] if names else []


@without_tf32()
def describe_tree(
    model: ModelOrRun,
    data: Data,
    *,
    class_names: Sequence[str] | None = None,
    white: float | None = None,
) -> TreeDescription:
    """Send DATA's test split, or all of DATA if it has none, through a model's last tree.

    Args:
        model: A run folder or a Keras model.
        data: As for `train`, for example `{"x": images, "y": labels}`.
        class_names: For a Keras model, the names of its classes.
        white: For a Keras model, the value of a white pixel. Image files need it.
    """
    subject = Subject(model, class_names, white)
    split, shape, names = (
        load_split(data, subject.schema),
        subject.shape,
        subject.schema.class_names,
    )
    drawn_node = np.array([path_to(node)[: DRAWN_DEPTH + 1][-1] for node in shape.leaf_nodes])

    leaves, badness = [], []
    input_sums: dict[int, Any] = defaultdict(float)
    feature_sums: dict[int, Any] = defaultdict(float)
    for inputs, targets in split.batches():
        answers, features = subject.predictor(inputs), subject.features(inputs)
        assert answers.leaf is not None
        leaves.append(answers.leaf)
        badness.append(_badness(answers.outputs, targets))
        ends = drawn_node[answers.leaf]
        for node in np.unique(ends).tolist():
            input_sums[node] += inputs[ends == node].sum(axis=0, dtype=np.float64)
            feature_sums[node] += features[ends == node].sum(axis=0, dtype=np.float64)
    leaf, wrongness = np.concatenate(leaves), np.concatenate(badness)
    nodes = node_statistics(shape, leaf, split.targets, len(names) if names else None)
    return TreeDescription(
        subject,
        split,
        score(subject.predictor, split),
        nodes,
        _node_means(input_sums, nodes),
        _examples(subject, split, leaf, drawn_node[leaf], _node_means(feature_sums, nodes)),
        np.argsort(-wrongness, kind="stable")[: np.count_nonzero(wrongness)],
        _rules(subject, split) if subject.terms else {},
        shuffled_columns(subject.predictor, split) if subject.schema.columns else {},
    )


def _rules(subject: Subject, split: Split) -> dict[int, Rule]:
    features = subject.features(split.sample(_RULE_VALUES // len(subject.terms)).inputs())
    return gate_rules(subject, features, np.asarray(subject.tree.leaf_index(features)))


def _badness(outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    if targets.ndim == 2:
        return np.abs(outputs - targets).mean(axis=1)
    return outputs.max(axis=1) * (outputs.argmax(axis=1) != targets)


def _node_means(sums: dict[int, Any], nodes: dict[int, NodeStatistics]) -> dict[int, np.ndarray]:
    totals: dict[int, Any] = defaultdict(float)
    for end, total in sums.items():
        for node in path_to(end):
            totals[node] = totals[node] + total
    return {node: (total / nodes[node].rows).astype(np.float32) for node, total in totals.items()}


def _examples(
    subject: Subject,
    split: Split,
    leaf: np.ndarray,
    ends: np.ndarray,
    centres: dict[int, np.ndarray],
) -> dict[int, np.ndarray]:
    # The mean of a mixed node lies between its classes, where the odd rows are. So rows are
    # ranked by how many share their leaf and class, and then by the distance to that leaf's mean.
    features = (row for inputs, _ in split.batches() for row in subject.features(inputs))
    distance = np.array(
        [np.square(row - centres[end]).sum() for row, end in zip(features, ends, strict=True)]
    )
    labels = split.targets if split.targets.ndim == 1 else np.zeros(len(split), int)
    _, group, sizes = np.unique(
        np.c_[ends, labels], axis=0, return_inverse=True, return_counts=True
    )
    company = sizes[group.ravel()]
    return {
        node: _in_proportion(rows[np.lexsort((distance[rows], -company[rows]))], labels)
        for node, rows in rows_by_node(subject.shape, leaf).items()
        if node in centres
    }


def _in_proportion(ranked: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The first rows, with the classes in about the proportions that all of them have."""
    counts = np.bincount(labels[ranked])
    seats = [
        (-counts[label] / (2 * rank + 1), row)
        for label in np.argsort(-counts, kind="stable")[:EXAMPLES]
        for rank, row in enumerate(ranked[labels[ranked] == label][:EXAMPLES])
    ]
    return np.array([row for _, row in sorted(seats)[:EXAMPLES]])

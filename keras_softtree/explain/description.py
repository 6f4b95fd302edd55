"""A tree together with the data that passes through it."""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from keras_softtree.data import Schema, Split
from keras_softtree.data.dataset import batch_rows
from keras_softtree.data.loading import Data
from keras_softtree.data.store import RowStore
from keras_softtree.explain.mistakes import Confusions, find_confusions
from keras_softtree.explain.tree_model import TreeModel
from keras_softtree.explain.words import side_of
from keras_softtree.opening import ModelSource, load_model, load_to_score
from keras_softtree.rules.text import condition_text
from keras_softtree.runtime import without_tf32
from keras_softtree.scoring import Answers, score
from keras_softtree.scoring.importance import shuffled_columns
from keras_softtree.scoring.predictor import WithSchema
from keras_softtree.trees import TreeShape
from keras_softtree.trees.shape import path_to
from keras_softtree.trees.statistics import NodeStatistics, commonest, node_statistics, rows_by_node

EXAMPLES = 6
DRAWN_DEPTH = 10
"""Nodes below this level get statistics, but no pictures, unless the tree has a hierarchy."""

_SUMMED_ROWS = 2048


class Rule(NamedTuple):
    condition: str

    def __str__(self) -> str:
        return f"left if {self.condition}"


@dataclass(frozen=True, eq=False)
class TreeDescription:
    """Every row sent down its likelier branches. Dictionaries are by node number."""

    source: TreeModel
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
    confusions: Confusions | None
    """For classes: which are mixed up, and at which nodes."""
    rules: dict[int, Rule]
    """For a hard tree with no backbone: when a row goes left. A soft gate has no exact rule."""
    importance: dict[str, float]
    """For a table: as from `feature_importance`."""

    @property
    def shape(self) -> TreeShape:
        return self.source.shape

    @property
    def drawn_depth(self) -> int:
        return _drawn_depth(self.source)

    def drawn(self, node: int) -> int:
        """The node or, if it is not drawn, the nearest one above it that is."""
        return next(above for above in reversed(path_to(node)) if above in self.means)

    def heading(self, node: int) -> str:
        """A gate's question, or a leaf's class. Without a hierarchy, the rows suggest them."""
        is_gate = self.nodes[node].gain is not None
        if questions := self.source.questions:
            return questions.question(node) if is_gate else questions.title(node)
        sides = [self._main_classes(side) for side in (self.children(node) if is_gate else [node])]
        if not is_gate:
            return sides[0]
        return f"{sides[0]}, or {sides[1]}?" if len(set(sides)) == 2 else ""

    def answer(self, node: int) -> str:
        """The answer to its gate's question that leads to a node."""
        return self.source.questions.answer(node) if self.source.questions else side_of(node)

    def _main_classes(self, node: int) -> str:
        top = self.top_classes(node, 3)
        return ", ".join(name for _, name, share in top if share >= top[0][2] / 3)

    def children(self, node: int) -> list[int]:
        """Those that rows reach."""
        return [child for child in (2 * node + 1, 2 * node + 2) if child in self.nodes]

    def title(self, node: int) -> str:
        leaf = self.shape.position[node] - self.shape.num_gates
        return f"leaf {leaf}" if leaf >= 0 else f"gate {node}"

    def top_classes(self, node: int, count: int) -> list[tuple[int, str, float]]:
        """The number, name and share of the node's commonest classes. Empty for regression."""
        names, own = self.source.schema.class_names, self.nodes[node]
        if names is None or own.classes is None:
            return []
        top = zip(own.classes[:count].tolist(), own.means.tolist(), strict=False)
        return [(number, names[number], share) for number, share in top]


@without_tf32()
def describe_tree(
    model: ModelSource,
    data: Data,
    *,
    class_names: Sequence[str] | None = None,
    white: float | None = None,
    target: str | None = None,
) -> TreeDescription:
    """Send the rows that `evaluate` would score, or else the training rows, down the last tree.

    Args:
        model: A run folder, a `.keras` file or a Keras model.
        data: As for `train`, for example `{"x": images, "y": labels}`.
        class_names: For a Keras model, the names of its classes.
        white: For a Keras model, the value of a white pixel. Image files need it.
        target: For a Keras model that takes a table, the column that it predicts.
    """
    source = TreeModel(load_model(model, class_names, white, target))
    return describe(source, load_to_score(model, data, source.schema))


@without_tf32()
def describe(source: TreeModel, split: Split) -> TreeDescription:
    schema, shape, names = source.schema, source.shape, source.schema.class_names
    depth = _drawn_depth(source)
    drawn_node = np.array([path_to(node)[: depth + 1][-1] for node in shape.leaf_nodes])

    figures, (leaf, answer_leaf, predicted, wrongness) = _scored(source, split)
    nodes, ends = (
        node_statistics(shape, leaf, split.targets, len(names) if names else None),
        drawn_node[leaf],
    )
    chunks = (source.features(inputs) for inputs, _ in split.batches(batch_rows(schema)))
    store = RowStore(chunks, len(split), (source.width,), np.float32, "Computing features")
    features = replace(split, store=store, rows=np.arange(len(split)))
    return TreeDescription(
        source,
        split,
        figures,
        nodes,
        _node_means(split, ends, nodes),
        _examples(source, features, leaf, ends, _node_means(features, ends, nodes)),
        np.argsort(-wrongness, kind="stable")[: np.count_nonzero(wrongness)],
        find_confusions(shape, source.schema.hierarchy, answer_leaf, split.targets, predicted)
        if names
        else None,
        _rules(source, split, nodes),
        shuffled_columns(source.predictor, split) if source.schema.is_table else {},
    )


def _scored(source: TreeModel, split: Split) -> tuple[dict[str, Any], list[np.ndarray]]:
    """The figures and, from the same pass, each row's two leaves, prediction and wrongness."""
    schema, batches, done = source.schema, [], 0

    def recorded(inputs: np.ndarray) -> Answers:
        nonlocal done
        answers = source.predictor(inputs)
        errors = _wrongness(
            answers.outputs, split.targets[done : (done := done + len(inputs))], schema
        )
        batches.append(
            (answers.leaf, answers.answer_leaf, schema.predicted(answers.outputs), errors)
        )
        return answers

    figures = score(WithSchema(schema, recorded), split)
    return figures, [np.concatenate(column) for column in zip(*batches, strict=True)]


def _drawn_depth(source: TreeModel) -> int:
    return source.shape.depth if source.questions else DRAWN_DEPTH


def _rules(source: TreeModel, split: Split, nodes: Container[int]) -> dict[int, Rule]:
    """What becomes of a missing number is said only of columns in which these rows have one."""
    if (rules := source.rules) is None:
        return {}
    gaps = np.any([np.isnan(x).any(axis=0).ravel() for x, _ in split.batches(_SUMMED_ROWS)], axis=0)
    return {
        node: Rule(condition_text(gate, rules.columns, gaps))
        for node, gate in rules.splits.gates.items()
        if node in nodes
    }


def _wrongness(outputs: np.ndarray, targets: np.ndarray, schema: Schema) -> np.ndarray:
    if not schema.is_classification:
        return np.abs(outputs - targets).mean(axis=1)
    predicted = schema.predicted(outputs)
    return outputs[range(len(targets)), predicted] * (predicted != targets)


def _node_means(
    split: Split, ends: np.ndarray, nodes: dict[int, NodeStatistics]
) -> dict[int, np.ndarray]:
    sums: dict[int, Any] = defaultdict(float)
    for inputs, own in replace(split, targets=ends).batches(_SUMMED_ROWS):
        for node in np.unique(own).tolist():
            sums[node] += inputs[own == node].sum(axis=0, dtype=np.float64)
    totals: dict[int, Any] = defaultdict(float)
    for end, total in sums.items():
        for node in path_to(end):
            totals[node] = totals[node] + total
    return {node: (total / nodes[node].rows).astype(np.float32) for node, total in totals.items()}


def _examples(
    source: TreeModel,
    split: Split,
    leaf: np.ndarray,
    ends: np.ndarray,
    centres: dict[int, np.ndarray],
) -> dict[int, np.ndarray]:
    """`split` holds what the tree sees."""
    # The mean of a mixed node lies between its classes, where the odd rows are. So rows are
    # ranked by how many share their leaf and class, and then by the distance to that leaf's mean.
    features = (row for rows, _ in split.batches(_SUMMED_ROWS) for row in rows)
    distance = np.array(
        [np.square(row - centres[end]).sum() for row, end in zip(features, ends, strict=True)]
    )
    labels = split.targets if source.schema.is_classification else np.zeros(len(split), int)
    _, group, sizes = np.unique(
        np.c_[ends, labels], axis=0, return_inverse=True, return_counts=True
    )
    company = sizes[group.ravel()]
    return {
        node: _in_proportion(rows[np.lexsort((distance[rows], -company[rows]))], labels)
        for node, rows in rows_by_node(source.shape, leaf).items()
        if node in centres
    }


def _in_proportion(ranked: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The first rows, with the classes in about the proportions that all of them have."""
    classes, counts = commonest(labels[ranked])
    seats = [
        (-count / (2 * rank + 1), row)
        for label, count in zip(classes[:EXAMPLES], counts, strict=False)
        for rank, row in enumerate(ranked[labels[ranked] == label][:EXAMPLES])
    ]
    return np.array([row for _, row in sorted(seats)[:EXAMPLES]])

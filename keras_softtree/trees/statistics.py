"""What the rows at each node of a tree have in common."""

from dataclasses import dataclass, replace

import numpy as np

from keras_softtree.trees.shape import TreeShape


@dataclass(frozen=True, eq=False)
class NodeStatistics:
    rows: int
    share: float
    """Of all rows."""
    classes: np.ndarray | None
    """The classes that the rows have, the commonest first. None for regression."""
    means: np.ndarray
    """The share of each of those classes, or the mean of each target."""
    outputs: int
    impurity: float
    """Entropy in bits, or variance."""
    gain: float | None
    """How much lower the children's impurity is, weighted by their rows. None at a leaf."""

    @property
    def value(self) -> np.ndarray:
        """The share of every class among the rows, or the mean of each target."""
        if self.classes is None:
            return self.means
        return np.bincount(self.classes, self.means, self.outputs)


def entropy(counts: np.ndarray) -> float:
    """In bits.

    >>> round(entropy(np.array([5, 1])), 3)
    0.65
    """
    shares = counts[counts > 0] / counts.sum()
    return float((shares * np.log2(1 / shares)).sum())


def commonest(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels and their counts, the commonest first."""
    classes, counts = np.unique(labels, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return classes[order], counts[order]


def rows_by_node(shape: TreeShape, leaf: np.ndarray) -> dict[int, np.ndarray]:
    """The rows that pass each node, given each row's leaf. Nodes with none are left out."""
    order = np.argsort(leaf, kind="stable")
    edges = np.searchsorted(leaf[order], np.arange(shape.num_leaves + 1))
    spans = sorted(zip(shape.nodes, edges[shape.spans].tolist(), strict=True))
    return {node: order[start:end] for node, (start, end) in spans if end > start}


def node_statistics(
    shape: TreeShape, leaf: np.ndarray, targets: np.ndarray, num_classes: int | None
) -> dict[int, NodeStatistics]:
    """Statistics for each node that rows reach, by node number.

    Args:
        shape: The tree.
        leaf: The leaf of each row, counted from 0 at the left.
        targets: `(rows,)` class numbers, or `(rows, outputs)` values.
        num_classes: None for regression.
    """
    nodes = {}
    for node, rows in rows_by_node(shape, leaf).items():
        if num_classes is None:
            values = targets[rows].astype(np.float64)
            classes, means, impurity = None, values.mean(axis=0), float(values.var(axis=0).mean())
        else:
            classes, counts = commonest(targets[rows])
            means, impurity = counts / len(rows), entropy(counts)
        share, outputs = len(rows) / len(leaf), num_classes or len(means)
        nodes[node] = NodeStatistics(len(rows), share, classes, means, outputs, impurity, None)
    for node, own in nodes.items():
        if children := [nodes[child] for child in (2 * node + 1, 2 * node + 2) if child in nodes]:
            after = sum(child.rows * child.impurity for child in children) / own.rows
            nodes[node] = replace(own, gain=max(0.0, own.impurity - after))
    return nodes

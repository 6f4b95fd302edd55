"""A classic tree as arrays with one entry a node, whatever its depth."""

from typing import NamedTuple

import numpy as np

from keras_softtree.trees.shape import TreeShape


class Nodes(NamedTuple):
    """One tree, whose root is node 0. Nodes that the root does not lead to are never read."""

    left: np.ndarray
    """The left child, or -1 at a leaf."""
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    """float32."""
    missing_left: np.ndarray
    value: np.ndarray
    """`(nodes, width)`: what a leaf returns."""

    def levels(self) -> list[np.ndarray]:
        """The nodes of each level, from left to right."""
        levels = [np.zeros(1, int)]
        while len(gates := levels[-1][self.left[levels[-1]] >= 0]):
            levels.append(np.c_[self.left[gates], self.right[gates]].ravel())
        return levels


def layout(children: np.ndarray) -> tuple[TreeShape, dict[int, int]]:
    """The tree's shape, and the row of `children` that each of its node numbers has.

    A leaf's children are -1, or the leaf itself.

    >>> layout(np.array([[2, 1], [-1, -1], [-1, -1]]))[1]
    {0: 0, 1: 2, 2: 1}
    """
    rows, pending = {}, [(0, 0)]
    for number, row in pending:
        rows[number] = row
        if children[row, 0] not in (-1, row):
            pending += [(2 * number + side + 1, int(children[row, side])) for side in (0, 1)]
    return TreeShape(node for node in rows if 2 * node + 1 not in rows), rows

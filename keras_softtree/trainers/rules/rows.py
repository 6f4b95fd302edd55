"""The rows that reach a node, and what a tree costs on them."""

from typing import NamedTuple

import numpy as np

from keras_softtree.trees.conditions import Condition, Gates, joined, subtree

_CATEGORIES_IN_A_TERM = 4


class Rows(NamedTuple):
    """Training rows. Targets are one-hot classes, or centred values."""

    codes: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    error_cost: float = 0.0
    """What a row of another class than its leaf's adds to the squared error."""
    term_cost: float = 0.0
    """What each term of a gate adds. Its limit counts as one more."""

    def subset(self, chosen: np.ndarray) -> "Rows":
        codes, targets, weights = (x.take(chosen, axis=0) for x in self[:3])
        return self._replace(codes=codes, targets=targets, weights=weights)

    def sides(self, gate: Condition) -> tuple["Rows", "Rows"]:
        left = gate.holds(self.codes)
        return self.subset(np.flatnonzero(left)), self.subset(np.flatnonzero(~left))

    def cost_of(self, gate: Condition) -> float:
        """A long list of categories can fit more noise than one number, and is harder to read."""
        listed = sum(len(term.members) - 1 for term in gate.terms if term.members)
        return self.term_cost * (len(gate.terms) + 1 + listed / _CATEGORIES_IN_A_TERM)

    def loss(self, leaves: np.ndarray | None = None) -> float:
        """That of giving each of these groups of rows a leaf. By default they share one."""
        if leaves is None:
            sizes, sums = self.weights.sum(keepdims=True), (self.weights @ self.targets)[None]
        else:
            sizes, sums = self.totals(leaves)
        squares = self.weights @ np.einsum("ij,ij->i", self.targets, self.targets)
        explained = np.square(sums).sum(axis=1) / np.maximum(sizes, 1e-300)
        return float(squares - explained.sum() + self.error_cost * (sizes - sums.max(axis=1)).sum())

    def totals(self, leaves: np.ndarray, count: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The weight in each leaf, and the weighted sums of its targets."""
        sums = [np.bincount(leaves, self.weights * own, count) for own in self.targets.T]
        return np.bincount(leaves, self.weights, count), np.stack(sums, axis=1)


def pruned(gates: Gates, rows: Rows) -> tuple[float, Gates]:
    """The cost of a tree without the gates that do not pay, and that tree."""
    as_leaf = rows.loss()
    if not gates or as_leaf <= rows.term_cost:
        return as_leaf, {}
    sides = rows.sides(gates[0])
    (low, left), (high, right) = (pruned(subtree(gates, n), own) for n, own in enumerate(sides, 1))
    if not all(len(own.codes) for own in sides):  # The other branch takes the gate's place.
        return low + high, left or right
    cost = low + high + rows.cost_of(gates[0])
    return (cost, joined(gates[0], left, right)) if cost < as_leaf else (as_leaf, {})

"""Choosing a tree's gates from the top down, each with a whole trained subtree below it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from keras_softtree.columns import Column
from keras_softtree.trainers.rules.descent import Schedule, descend
from keras_softtree.trainers.rules.rows import Rows, pruned
from keras_softtree.trainers.rules.terms import Features, candidates
from keras_softtree.trees.conditions import Condition, Gates, Term, joined, subtree
from keras_softtree.trees.shape import level_of

_STARTS, _POLISHED, _FINALISTS = 48, 4, 3
_LEVELS_AT_ONCE = 4
_WARM_EVERY = 6


@dataclass(frozen=True)
class TreeSearch:
    columns: Sequence[Column]
    fills: Sequence[float]
    """What a missing cell of each column counts as."""
    max_terms: int
    random: np.random.Generator

    def best_tree(self, rows: Rows, depth: int, found: Gates) -> Gates:
        """Train many trees, keep the first gate of the best, and do the same for each side of it.

        `found` is the subtree that the level above trained for these rows.
        """
        if not depth or rows.loss() <= 2 * rows.term_cost:
            return {}
        if not (terms := candidates(rows, self.columns, self.fills)):
            return found
        features = Features.of([*terms, *_terms_in(found)], rows.codes)
        levels = min(depth, _LEVELS_AT_ONCE)
        known = [found, greedy_tree(features, rows, levels)]
        if not (best := _cheapest([*known, *self._trained(features, rows, levels, known)], rows)):
            return best
        below = (
            self.best_tree(own, depth - 1, subtree(best, side))
            for side, own in enumerate(rows.sides(best[0]), 1)
        )
        best = joined(best[0], *below)
        return _cheapest([best, *self._polished(best, rows)], rows) if depth == levels else best

    def _trained(
        self, features: Features, rows: Rows, depth: int, known: list[Gates]
    ) -> list[Gates]:
        """Most start at random, and some near the known trees."""
        width, count = len(features.terms), 2**depth - 1
        kernel = self.random.normal(size=(count, _STARTS, width + 1)) / width**0.5
        for first, gates in enumerate(known):
            for node, gate in gates.items():
                own = kernel[node, first::_WARM_EVERY]
                own[:] = 0.2 * own + features.weights(gate)
        schedule = Schedule(*_effort(rows), 0.2, (2, 30), min(self.max_terms, width))
        return _finalists(
            descend(kernel, features.values, rows, schedule, self.random), features, rows
        )

    def _polished(self, gates: Gates, rows: Rows) -> list[Gates]:
        """All gates trained together once more, with the terms that they have."""
        features = Features.of(_terms_in(gates), rows.codes)
        kernel = np.zeros((2 ** (level_of(max(gates)) + 1) - 1, _POLISHED, len(features.terms) + 1))
        for node, gate in gates.items():
            kernel[node] = features.weights(gate)
        kernel *= self.random.normal(1, 0.02, kernel.shape)
        schedule = Schedule(*_effort(rows), 0.03, (15, 100))
        return _finalists(
            descend(kernel, features.values, rows, schedule, self.random), features, rows
        )


def greedy_tree(features: Features, rows: Rows, depth: int) -> Gates:
    """CART, on the same terms."""
    from sklearn.tree import DecisionTreeRegressor

    grown = DecisionTreeRegressor(max_depth=depth, random_state=0)
    tree = grown.fit(features.values, rows.targets, rows.weights).tree_

    def gates(at: int) -> Gates:
        if tree.children_left[at] < 0:
            return {}
        weights = np.arange(len(features.terms)) == tree.feature[at]
        gate = features.condition(np.r_[weights, -tree.threshold[at]])
        return joined(gate, gates(tree.children_left[at]), gates(tree.children_right[at]))

    return gates(0)


def _effort(rows: Rows) -> tuple[int, int]:
    """The steps, and the rows in each."""
    count = len(rows.codes)
    return int(np.clip(10 * count**0.5, 50, 800)), min(count, 256 if count < 5000 else 384)


def _terms_in(gates: Gates) -> list[Term]:
    return [term._replace(weight=1.0) for gate in gates.values() for term in gate.terms]


def _finalists(kernel: np.ndarray, features: Features, rows: Rows) -> list[Gates]:
    """The trees with the least loss under hard routing."""
    x, every = features.values.T, np.arange(len(features.values))

    def loss(tree: np.ndarray) -> float:
        right, node = tree[:, :-1] @ x > -tree[:, -1:], np.zeros(len(every), int)
        for _ in range(len(tree).bit_length()):
            node = 2 * node + 1 + right[node, every]
        return rows.loss(node)

    def gates(tree: np.ndarray) -> dict[int, Condition]:
        return {node: features.condition(own) for node, own in enumerate(tree) if own[:-1].any()}

    return [gates(tree) for tree in sorted(kernel.swapaxes(0, 1), key=loss)[:_FINALISTS]]


def _cheapest(trees: Iterable[Gates], rows: Rows) -> Gates:
    return min((pruned(gates, rows) for gates in trees), key=lambda found: found[0])[1]

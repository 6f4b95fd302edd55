"""Gradient boosting of oblivious trees: each round fits a tree to what is still wrong."""

import math
from typing import NamedTuple

import numpy as np

from keras_softtree.layers.oblivious_trees import Oblivious
from keras_softtree.progress import progress_bar
from keras_softtree.trainers.boosting.bins import Bins, Question
from keras_softtree.trainers.boosting.losses import Loss
from keras_softtree.trainers.boosting.monotone import made_monotone
from keras_softtree.trainers.boosting.questions import DEPTH, choose_questions, some_columns
from keras_softtree.trainers.stopping import is_about_as_good

_LEAVES = 2**DEPTH
_Slopes = tuple[np.ndarray, np.ndarray]


class Rows(NamedTuple):
    codes: np.ndarray
    """`(rows, columns)`."""
    targets: np.ndarray
    """`(outputs, rows)`, as the loss takes them."""
    weights: np.ndarray
    """Their mean is 1."""


class _Fit(NamedTuple):
    """Rows, their bins, and what the trees so far make of them."""

    rows: Rows
    cells: np.ndarray
    scores: np.ndarray


class Booster:
    """Trees that start from the best constant for the training rows."""

    def __init__(
        self, bins: Bins, train: Rows, loss: Loss, directions: np.ndarray, rounds: int
    ) -> None:
        self._bins, self._train, self._loss = bins, train, loss
        self._directions, self._rounds = directions, rounds
        self._rate = _learning_rate(len(train.codes), rounds)
        self._start = loss.constant(train.targets, train.weights).astype(np.float32)
        self._trees: list[list[Question]] = []

    def grow(self, validation: Rows | None, seed: int) -> Oblivious:
        """As many trees as help on the validation rows."""
        random, directions, loss = np.random.default_rng(seed), self._directions, self._loss
        train, held = self._begin(self._train), self._begin(validation) if validation else None
        trees: list[list[Question]] = []
        leaves, kept, best, uses = [], 0, math.inf, np.zeros(len(directions))
        with progress_bar("Boosting", self._rounds, 0) as advance:
            while len(trees) < min(self._rounds, kept + math.ceil(self._rounds / 4)):
                slopes = self._slopes(train)
                sketch = _one_output(*slopes, random, keep_signs=bool(directions.any()))
                columns = some_columns(uses, random)
                tree = choose_questions(
                    self._bins, train.cells, sketch, loss.prior_weight, directions, columns, random
                )
                uses *= 0.98
                uses[[question.column for question in tree]] += 1
                trees.append(tree)
                leaves.append(self._add(tree, train, slopes))
                if held is not None:
                    held.scores[:] += leaves[-1].take(_leaf_numbers(tree, held.cells), axis=1)
                    losses = loss.by_row(held.scores, held.rows.targets)
                    best = min(best, now := float(np.mean(losses * held.rows.weights)))
                if held is None or is_about_as_good(now, best, len(losses)):
                    kept = len(trees)
                advance(1)
        self._trees = trees[:kept]
        return self._with_leaves(leaves[:kept])

    def refit(self, rows: Rows) -> Oblivious:
        """The questions that `grow` chose, with leaves from these rows."""
        fit = self._begin(rows)
        return self._with_leaves([self._add(tree, fit, self._slopes(fit)) for tree in self._trees])

    def _begin(self, rows: Rows) -> _Fit:
        return _Fit(rows, self._bins.of(rows.codes), np.tile(self._start[:, None], len(rows.codes)))

    def _slopes(self, fit: _Fit) -> _Slopes:
        gradients, curvatures = self._loss.slopes(fit.scores, fit.rows.targets)
        return gradients * fit.rows.weights, curvatures * fit.rows.weights

    def _add(self, tree: list[Question], fit: _Fit, slopes: _Slopes) -> np.ndarray:
        """Fit a tree's `(outputs, leaves)` values, and add them to the scores."""
        rows, leaf = fit.rows, _leaf_numbers(tree, fit.cells)
        gradients, sizes = (
            np.array([np.bincount(leaf, own, _LEAVES) for own in each]) for each in slopes
        )
        newton, residuals = gradients / (sizes + self._loss.prior_weight), rows.targets - fit.scores
        values = self._rate * self._loss.steps(newton, leaf, residuals, rows.weights)
        if (signs := self._directions[[question.column for question in tree]]).any():
            values = made_monotone(values, sizes, signs)
        values = values.astype(np.float32)
        fit.scores[:] += values.take(leaf, axis=1)
        return values

    def _with_leaves(self, leaves: list[np.ndarray]) -> Oblivious:
        return Oblivious(
            np.array([[question.column for question in tree] for tree in self._trees]),
            np.array([[self._bins.bounds(question) for question in tree] for tree in self._trees]),
            np.transpose(leaves, (0, 2, 1)),
            self._start,
            self._bins.fills,
        )


def _learning_rate(rows: int, rounds: int) -> float:
    """More rows bear a closer fit, and fewer rounds need longer steps to get there."""
    return min(0.3, 0.1 * math.pow(rows / 5000, 0.2) * math.sqrt(600 / rounds))


def _one_output(
    gradients: np.ndarray, curvatures: np.ndarray, random: np.random.Generator, keep_signs: bool
) -> np.ndarray:
    """A random mix of the outputs to choose questions by, as in Iosipoi and Vakhrushev (2022)."""
    if len(gradients) == 1:
        return np.concatenate([gradients, curvatures])
    mix = random.standard_normal(len(gradients), np.float32)
    mix = np.abs(mix) if keep_signs else mix
    return np.array([mix @ gradients, mix**2 @ curvatures])


def _leaf_numbers(tree: list[Question], cells: np.ndarray) -> np.ndarray:
    leaf = np.zeros(cells.shape[1], np.uint8)
    for question in tree:
        leaf += leaf + question.answers(cells)
    return leaf

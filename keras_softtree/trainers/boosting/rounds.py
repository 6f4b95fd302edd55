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


class Rows(NamedTuple):
    codes: np.ndarray
    """`(rows, columns)`."""
    targets: np.ndarray
    """`(outputs, rows)`, as the loss takes them."""
    weights: np.ndarray
    """Their mean is 1."""


def boost(
    bins: Bins,
    train: Rows,
    validation: Rows | None,
    loss: Loss,
    directions: np.ndarray,
    rounds: int,
    seed: int,
) -> Oblivious:
    """As many trees as help on the validation rows, from the best constant."""
    random, rate = np.random.default_rng(seed), _learning_rate(len(train.codes), rounds)
    splits = [train] if validation is None else [train, validation]
    cells = [bins.of(split.codes) for split in splits]
    start = loss.constant(train.targets, train.weights).astype(np.float32)
    scores = [np.tile(start[:, None], len(split.codes)) for split in splits]
    trees: list[list[Question]] = []
    leaves, kept, best, uses = [], 0, math.inf, np.zeros(len(directions))
    with progress_bar("Boosting", rounds, 0) as advance:
        while len(trees) < min(rounds, kept + math.ceil(rounds / 4)):
            slopes = [own * train.weights for own in loss.slopes(scores[0], train.targets)]
            sketch = _one_output(slopes[0], slopes[1], random, keep_signs=bool(directions.any()))
            columns, prior = some_columns(uses, random), loss.prior_weight
            tree = choose_questions(bins, cells[0], sketch, prior, directions, columns, random)
            uses *= 0.98
            uses[[question.column for question in tree]] += 1
            reached = [_leaf_numbers(tree, own) for own in cells]
            gradients, sizes = (
                np.array([np.bincount(reached[0], own, _LEAVES) for own in each]) for each in slopes
            )
            newton = gradients / (sizes + prior)
            values = rate * loss.steps(newton, reached[0], train.targets - scores[0], train.weights)
            if (signs := directions[[question.column for question in tree]]).any():
                values = made_monotone(values, sizes, signs)
            values = values.astype(np.float32)
            for own, leaf in zip(scores, reached, strict=True):
                own += values.take(leaf, axis=1)
            trees.append(tree)
            leaves.append(values.T)
            if validation is not None:
                losses = loss.by_row(scores[1], validation.targets)
                best = min(best, now := float(np.mean(losses * validation.weights)))
            if validation is None or is_about_as_good(now, best, len(losses)):
                kept = len(trees)
            advance(1)
    return Oblivious(
        np.array([[question.column for question in tree] for tree in trees[:kept]]),
        np.array([[bins.bounds(question) for question in tree] for tree in trees[:kept]]),
        np.array(leaves[:kept]),
        start,
        bins.fills,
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

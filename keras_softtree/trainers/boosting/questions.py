"""Choosing the questions of one oblivious tree, level by level, from histograms."""

import math

import numpy as np

from keras_softtree.trainers.boosting.bins import Bins, Question

DEPTH = 6

# Each tree merges neighbouring bins into this many, from a random start. That is four times less
# to scan, and the trees together still use every edge.
_WIDTH = 64
_COLUMN_SHARE, _MANY_COLUMNS = 0.8, 40
_MANY_ROWS = 6000
# In units of the gain that chance alone gives. It makes the trees differ where the data is silent.
_NOISE = 0.5


def choose_questions(
    bins: Bins,
    cells: np.ndarray,
    slopes: np.ndarray,
    prior_weight: float,
    directions: np.ndarray,
    columns: np.ndarray,
    random: np.random.Generator,
) -> list[Question]:
    """`cells` is `(columns, rows)` bins, and `slopes` is each row's gradient and curvature.

    `directions` is 1 or -1 for a column with which the output may only rise or fall, and else 0.
    The questions are about `columns` only.
    """
    rows, chances = _some_rows(slopes[0], random)
    slopes = slopes[:, rows] / chances
    noise = _NOISE * (slopes[0] ** 2 @ chances) / (slopes[1].sum() + prior_weight)
    counts, is_category, signs = (x[columns] for x in (bins.counts, bins.is_category, directions))
    merged = np.ceil(counts / (_WIDTH - 1)).astype(np.uint8)
    shift = random.integers(merged).astype(np.uint8)
    coarse = (cells[columns].take(rows, axis=1) + shift[:, None]) // merged[:, None]
    places = np.add(coarse.T, _WIDTH * np.arange(len(columns)), order="C")
    leaf = np.zeros(len(rows), np.intp)

    def sums_inside(chosen: slice | np.ndarray, leaves: int) -> np.ndarray:
        """`(2, leaves, columns, bins)`: of the rows up to each bin, or in each category."""
        shape = (leaves, len(columns), _WIDTH)
        flat = (places[chosen] + leaf[chosen, None] * math.prod(shape[1:])).ravel()
        each = (own[chosen].repeat(len(columns)) for own in slopes)
        sums = np.array([np.bincount(flat, x, math.prod(shape)) for x in each], np.float32)
        sums = sums.reshape(2, *shape)
        running = sums.cumsum(axis=-1)
        running[:, :, is_category] = sums[:, :, is_category]
        return running

    inside, questions = sums_inside(slice(None), 1), []
    is_idle = (inside[1, 0] <= 0) | (inside[1, 0] >= (1 - 1e-6) * slopes[1].sum())
    for level in range(DEPTH):
        totals = np.array([np.bincount(leaf, own, 2**level) for own in slopes], np.float32)
        gains = _gains(inside, totals[..., None, None], prior_weight, signs)
        gains += noise * random.standard_normal(gains.shape, np.float32)
        index, place = divmod(int(np.where(is_idle, -np.inf, gains).argmax()), _WIDTH)
        ends = (np.array([place, place + 1]) * int(merged[index]) - shift[index]).clip(
            0, counts[index]
        )
        start, stop = ends if is_category[index] else (ends[1], counts[index])
        questions.append(Question(int(columns[index]), int(start), int(stop)))
        if level + 1 < DEPTH:  # Only the smaller side is counted. The other is what remains.
            side = coarse[index] == place if is_category[index] else coarse[index] <= place
            side ^= 2 * side.sum() > len(side)
            part = sums_inside(np.flatnonzero(side), 2**level)
            inside = np.concatenate([inside - part, part], axis=1)
            leaf += side * 2**level
    return questions


def some_columns(uses: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Those for one tree. Of many, it gets a smaller share, and more often those that were used."""
    columns = random.permutation(count := len(uses))
    if count > _MANY_COLUMNS:
        columns = np.argsort(random.exponential(size=count) / (uses + 0.02))
    return columns[: round(_COLUMN_SHARE * min(count, math.sqrt(_MANY_COLUMNS * count)) + 0.25)]


def _some_rows(gradients: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A sample that prefers rows with large errors, and the chance that each had."""
    count, need = len(gradients), np.abs(gradients) + 1e-30
    need += need.mean()
    chances = np.minimum(1, need * (min(count, _MANY_ROWS + count / 8) / need.sum()))
    rows = np.flatnonzero(random.random(count) < chances)
    return rows, chances[rows]


def _gains(
    inside: np.ndarray, totals: np.ndarray, prior_weight: float, signs: np.ndarray
) -> np.ndarray:
    """`(columns, bins)`, up to a constant. A leaf gains nothing by a step against its sign."""
    outside = totals - inside
    low, high = (sums[0] / (np.abs(sums[1]) + prior_weight) for sums in (inside, outside))
    gains = low * inside[0] + high * outside[0]
    if signs.any():
        unsplit = totals[0] ** 2 / (totals[1] + prior_weight)
        gains = np.where(signs[:, None] * (high - low) < 0, unsplit, gains)
    return np.asarray(gains.sum(axis=0))

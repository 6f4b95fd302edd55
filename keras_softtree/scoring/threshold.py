"""Choosing the probability above which the rarer of two classes is predicted."""

import math

import numpy as np

_FEWEST_ROWS = 3
_STANDARD_ERRORS = 2


def choose_threshold(scores: np.ndarray, is_rare: np.ndarray, balanced: bool) -> float | None:
    """The threshold on `scores` with the least balanced error, or else the best F1 score.

    For F1, at most twice as many rows are picked as there are of the rare class. If the scores
    rank the rows no better than chance, there is no threshold.

    >>> choose_threshold(np.repeat([0.1, 0.3], [40, 10]), np.arange(50) >= 40, balanced=False)
    0.2
    """
    rare, common = np.count_nonzero(is_rare), np.count_nonzero(~is_rare)
    if min(rare, common) < _FEWEST_ROWS:
        return None
    negated, places = np.unique(-scores.astype(np.float64), return_inverse=True)
    picked, hits = (np.r_[0, np.bincount(places, w).cumsum()] for w in (None, is_rare))
    recall, alarms = hits / rare, (picked - hits) / common
    noise = math.sqrt((rare + common + 1) / (12 * rare * common))
    if np.trapezoid(recall, alarms) <= 0.5 + _STANDARD_ERRORS * noise:
        return None
    merit = recall - alarms if balanced else 2 * hits / (picked + rare) * (picked <= 2 * rare)
    best = int(merit[:-1].argmax())
    return float(-negated[best - 1 : best + 1].mean()) if best else None

"""How much the soft and the hard trees each count, which also calibrates probabilities."""

import numpy as np
from scipy import special

from keras_softtree.trainers.boosting.losses import CrossEntropy, Loss
from keras_softtree.trainers.boosting.rounds import Rows

USUAL_SHARE = 0.25
"""That of the soft trees, before the validation rows are seen."""

_SHARE_SPREAD, _LOG_SCALE_SPREAD = 0.15, 0.15


def blend(
    soft: np.ndarray, hard: np.ndarray, start: np.ndarray, rows: Rows, loss: Loss, usual: float
) -> tuple[float, float]:
    """The factors a and b of `start + a * soft + b * hard`. For values, they add up to 1.

    The best pair on a few rows is mostly luck. So this is the mean over a grid of pairs, each
    weighed by its likelihood and by how near it is to the usual one.
    """
    scaled = np.linspace(-0.6, 0.6, 13) if isinstance(loss, CrossEntropy) else np.zeros(1)
    shares, log_scales = (x.ravel() for x in np.meshgrid(np.linspace(0, 1, 21), scaled))
    pairs = np.exp(log_scales) * [shares, 1 - shares]
    losses = [
        np.mean(loss.by_row(start + a * soft + b * hard, rows.targets) * rows.weights)
        for a, b in pairs.T
    ]
    oddness = ((shares - usual) / _SHARE_SPREAD) ** 2 + (log_scales / _LOG_SCALE_SPREAD) ** 2
    surprise = len(rows.codes) * loss.surprise(np.array(losses, float)) + oddness / 2
    a, b = pairs @ special.softmax(-surprise)
    return float(a), float(b)

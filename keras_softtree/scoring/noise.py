"""Whether one model's lead over another is more than chance."""

import numpy as np
from numpy.typing import ArrayLike


def is_clear_lead(
    first: ArrayLike, second: ArrayLike, overlap: float = 0.0, false_alarms: float = 0.025
) -> bool:
    """A paired t-test of whether `first` is lower, from figures on the same rows or parts.

    Folds share training rows, so they vary less than new samples would. `overlap` is the ratio of
    scored to trained rows, which corrects for that (Nadeau and Bengio, 2003). `false_alarms` is
    how often `first` may pass by chance.

    >>> is_clear_lead([1, 2, 3], [2, 3.1, 3.9]), is_clear_lead([1, 2, 3], [3, 1, 3.5])
    (True, False)
    >>> gains = np.repeat([1, -1, 0], [30, 18, 952])
    >>> [is_clear_lead(0, gains, false_alarms=share) for share in (0.1, 0.1 / 11)]
    [True, False]
    """
    from scipy import stats

    gaps = np.subtract(second, first, dtype=np.float64)
    if len(gaps) < 2:
        return False
    error = gaps.std(ddof=1) * np.sqrt(1 / len(gaps) + overlap)
    return bool(gaps.mean() > stats.t.isf(false_alarms, len(gaps) - 1) * error)

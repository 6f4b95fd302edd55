"""Whether one head's lead over another is more than chance."""

from collections.abc import Sequence

import numpy as np

_CONFIDENCE = 0.95


def is_clear_lead(first: Sequence[float], second: Sequence[float], overlap: float = 0.0) -> bool:
    """A paired t-test of whether `first` is lower, from figures on the same parts of the data.

    Folds share training rows, so they vary less than new samples would. `overlap` is the ratio of
    scored to trained rows, which corrects for that (Nadeau and Bengio, 2003).

    >>> is_clear_lead([1, 2, 3], [2, 3.1, 3.9]), is_clear_lead([1, 2, 3], [3, 1, 3.5])
    (True, False)
    """
    from scipy import stats

    gaps = np.subtract(second, first)
    if len(gaps) < 2:
        return False
    error = gaps.std(ddof=1) * np.sqrt(1 / len(gaps) + overlap)
    return bool(gaps.mean() > stats.t.ppf((1 + _CONFIDENCE) / 2, len(gaps) - 1) * error)

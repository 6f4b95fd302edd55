"""Keeping the small differences of large numbers, which float32 would round away."""

import numpy as np

_SAMPLE_ROWS = 2000


def origin_of(values: np.ndarray) -> float:
    """A round number to subtract first, or 0 if none is needed.

    >>> origin_of(1_700_000_000 + np.arange(60.0)), origin_of(np.arange(2000.0, 2030))
    (1700000030.0, 0.0)
    """
    sample = values[:: len(values) // _SAMPLE_ROWS + 1]
    ordered = np.sort(sample[~np.isnan(sample)]).astype(np.float64)
    if not len(ordered):
        return 0.0
    low, median, high = ordered[[len(ordered) * share // 20 for share in (1, 10, 19)]].tolist()
    spread = high - low or float(ordered[-1] - ordered[0])
    # Past 2**24, float32 cannot hold every whole number.
    if not spread or abs(median) <= (10 if abs(median) > 2**24 else 10_000) * spread:
        return 0.0
    return float(round(median, -int(np.floor(np.log10(spread)))))

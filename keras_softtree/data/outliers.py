"""Targets so far from all others that they are taken for mistakes."""

import numpy as np

_TIMES_AS_FAR = 10
_FEWEST_ROWS = 30


def wild_rows(targets: np.ndarray) -> np.ndarray:
    """The few rows that lie ten times as far from the median as any of the rest.

    A long tail has no such gap, and a cluster of large values is more than a few.

    >>> wild_rows(np.r_[np.arange(40.0), 9999][:, None]).tolist()
    [40]
    """
    if len(targets) < _FEWEST_ROWS:
        return np.zeros(0, int)
    most, found = 3 + len(targets) // 10_000, [np.zeros(0, int)]
    for values in targets.T.astype(np.float64):
        distance = np.abs(values - np.median(values))
        top = np.argpartition(-distance, most)[: most + 1]
        top = top[np.argsort(-distance[top])]
        gaps = (distance[top[:-1]] > _TIMES_AS_FAR * distance[top[1:]]) & (distance[top[1:]] > 0)
        found.append(top[: max(np.flatnonzero(gaps) + 1, default=0)])
    return np.unique(np.concatenate(found))

"""What the values of a column of numbers give away: a code for "missing", or an identifier."""

import re

import numpy as np

_CODE = re.compile(r"-(?:9{2,}|[1-9]0{2,})")
_FEWEST_ROWS, _FEWEST_SPARSE_ROWS = 20, 50
_MOSTLY = 0.9
_REPEATS_BY_CHANCE = 6
_TIMESTAMPS = (1.1e9, 2.2e9)
_YEARS = (1800, 2100)
_NAMED_AS_IDENTIFIER = re.compile(r"(?i:(.*[ _.])?(id|index|#|unnamed: 0))|.*[a-z](Id|ID)")


def missing_code(values: np.ndarray) -> str | None:
    """A number such as -200 or -9999 that recurs far below all others, as loggers write for a gap.

    >>> missing_code(np.r_[np.arange(20), -200, -200, -200]), missing_code(np.arange(-200, 20))
    ('-200', None)
    """
    low = np.fmin.reduce(values)
    if not (_CODE.fullmatch(code := f"{low:.0f}") and low.is_integer()):
        return None
    others = np.unique(values[values > low])
    if len(others) <= 10 or (values == low).sum() < 3:
        return None
    gap = others[0] - low
    return code if others[0] >= 0 or gap > max(-low / 2, others[10] - others[0]) else None


def is_named_as_identifier(name: str) -> bool:
    return bool(_NAMED_AS_IDENTIFIER.fullmatch(name))


def identifies_rows(name: str, values: np.ndarray) -> bool:
    """Whether whole numbers count or name the rows. In a sorted file they give the answer away.

    Measurements that lie close together repeat by chance, and identifiers never do. Sparse ones
    show by rising from row to row, or by their name.
    """
    head = values[:1000]
    if np.mean(head % 1 == 0) < _MOSTLY or len(np.unique(head)) < _MOSTLY * len(head):
        return False
    values = values[~np.isnan(values)]
    if len(values) > 1 and np.mean(np.diff(values) == 1) >= _MOSTLY:  # A few rows may come twice.
        values = np.unique(values)
    ordered = np.sort(values, kind="stable")  # It is quick if they are in order already.
    steps = np.diff(ordered)
    if not (np.array_equal(values, np.floor(values)) and steps.all()):
        return False
    if is_named_as_identifier(name):
        return True
    low, high = ordered[[0, -1]]
    spans = (_YEARS, _TIMESTAMPS, np.multiply(_TIMESTAMPS, 1000))
    if len(values) < _FEWEST_ROWS or any(start <= low and high <= end for start, end in spans):
        return False
    repeats = len(values) * np.log(2) / 2 / np.median(steps)
    is_even = low > 0 and (len(f"{low:.0f}") == len(f"{high:.0f}") or np.ptp(steps) == 0)
    rises = len(values) >= _FEWEST_SPARSE_ROWS and np.array_equal(values, ordered)
    return bool(repeats > _REPEATS_BY_CHANCE or (is_even and rises))

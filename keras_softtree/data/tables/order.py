"""Noticing that a table's rows are in order, so that rows picked at random flatter a model."""

from collections.abc import Sequence

import numpy as np

from keras_softtree.data.dataset import Order
from keras_softtree.data.tables.reading import Read

_FEWEST_ROWS = 100
_FEWEST_VALUES = 5
_STEADY = 0.9
_HEAD_ROWS = 500


def find_order(columns: Sequence[Read], targets: np.ndarray, classes: bool) -> Order | None:
    """The order of a date that rises or falls, or else the file's own, if some column follows it.

    That is a number that only rises, or a column that stays the same over long runs of rows, as a
    month or a patient's age does. A file that is merely sorted by its target has no such order.
    """
    if len(targets) < _FEWEST_ROWS:
        return None
    if classes and np.count_nonzero(targets[1:] != targets[:-1]) <= targets.max():
        return None
    for (column, *_), values in columns:
        if column.part == "trend" and abs(_direction(values)) >= 2 * _STEADY - 1:
            return Order(column.name, np.nan_to_num(values, nan=np.nanmin(values)))
    for (column, *_), values in columns:
        if (column.is_number and _direction(values) == 1) or _comes_in_runs(values):
            is_sorted = abs(_direction(targets)) == 1
            return None if is_sorted else Order(column.name, np.arange(len(values)))
    return None


def _direction(values: np.ndarray) -> float:
    """From -1 if the values only fall, to 1 if they only rise."""
    if len(values) > _HEAD_ROWS and _wavers(values[:_HEAD_ROWS]):
        return 0.0
    steps = np.diff(values)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return float((rises - falls) / (rises + falls)) if rises + falls >= _FEWEST_VALUES - 1 else 0.0


def _wavers(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool(min(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)) > len(steps) / 5)


def _comes_in_runs(values: np.ndarray) -> bool:
    if _wavers(values[:_HEAD_ROWS]) or (same := np.mean(values[1:] == values[:-1])) < _STEADY:
        return False
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return bool(len(shares) >= _FEWEST_VALUES and 1 - same < (1 - _STEADY) * (1 - shares @ shares))

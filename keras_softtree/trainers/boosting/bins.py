"""A table's cells as bins of one byte, between which the hard trees may split."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from keras_softtree.columns import Column

_MOST_BINS = 252
_FEWEST_GAPS = 10


class Question(NamedTuple):
    """Whether a column's bin is at least `start` and below `stop`."""

    column: int
    start: int
    stop: int

    def answers(self, bins: np.ndarray) -> np.ndarray:
        own = bins[self.column]
        return np.asarray((own >= self.start) & (own < self.stop))


class Bins:
    """Each column's edges. A cell on an edge is in the bin below it."""

    def __init__(self, columns: Sequence[Column], codes: np.ndarray) -> None:
        self.is_category = np.array([column.categories is not None for column in columns])
        self.fills = np.array(list(map(_fill, columns, codes.T)), np.float32)
        self.edges = list(map(_edges, columns, self._filled(codes)))
        self.counts = np.array([len(edges) + 1 for edges in self.edges])

    def of(self, codes: np.ndarray) -> np.ndarray:
        """`(columns, rows)`."""
        bins = np.empty(codes.shape[::-1], np.uint8)
        for own, edges, cells in zip(bins, self.edges, self._filled(codes), strict=True):
            own[:] = np.searchsorted(edges, cells)
        return bins

    def bounds(self, question: Question) -> tuple[float, float]:
        """The same question of the cell itself: whether `low < cell <= high`."""
        edges = np.r_[-np.inf, self.edges[question.column], np.inf]
        return edges[question.start], edges[question.stop]

    def _filled(self, codes: np.ndarray) -> Iterator[np.ndarray]:
        return (np.where(np.isnan(x), fill, x) for x, fill in zip(codes.T, self.fills, strict=True))


def _fill(column: Column, cells: np.ndarray) -> float:
    """Missing cells are below all others, if there are enough of them to learn from."""
    gaps = np.isnan(cells)
    if column.categories is not None or gaps.sum() >= min(_FEWEST_GAPS, len(cells)):
        return float(np.finfo(np.float32).min)
    return float(np.median(cells[~gaps]))


def _edges(column: Column, cells: np.ndarray) -> np.ndarray:
    """
    >>> _edges(Column("size"), np.float32([1, 4, 2, 2])).tolist()
    [1.5, 3.0]
    """
    if column.categories is not None:  # Missing, unknown, and then the commonest first.
        return np.arange(min(len(column.categories) + 1, _MOST_BINS - 1), dtype=np.float32) - 1.5
    values = np.unique(cells)
    below = values[:-1]
    if len(values) > _MOST_BINS:
        # Half follow the rows and half the distinct values, which serves a column of mostly zeros.
        levels = np.linspace(0, 1, _MOST_BINS, endpoint=False)
        marks = [
            np.quantile(own, levels[turn::2], method="lower")
            for turn, own in enumerate((cells, values))
        ]
        below = np.intersect1d(marks, below)
    above = values[np.searchsorted(values, below, "right")]
    middle = below / 2 + above / 2
    return np.where(middle < above, middle, below)

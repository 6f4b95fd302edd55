"""Which rows are held out: at random, as whole groups, or the latest."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np


class Queue(NamedTuple):
    """The order in which rows are held out. Rows that share a turn go together."""

    turns: np.ndarray
    """For each row, from 0."""
    spare: int
    """How many turns can go, and still leave each class something to train on."""
    by_time: bool

    def first(self, count: int) -> np.ndarray:
        """A mask of about `count` rows."""
        return self.turns < min(self._turns_for(count), self.spare)

    def folds(self, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Masks of the rows to train on and to score. In time, only earlier rows are trained on."""
        blocks, total, start = count + self.by_time, int(self.turns.max()) + 1, 0
        for fold in range(1, count + 1):
            end = self._turns_for(round(len(self.turns) * fold / blocks))
            end = min(max(end, start + 1), total - (blocks - fold))
            held = (start <= self.turns) & (self.turns < end)
            yield self.turns >= end if self.by_time else ~held, held
            start = end

    def _turns_for(self, rows: int) -> int:
        ends = np.cumsum(np.bincount(self.turns))
        return int(np.abs(ends - rows).argmin()) + 1 if rows else 0


def queue(
    classes: np.ndarray, groups: np.ndarray | None, times: np.ndarray | None, seed: int
) -> Queue:
    """The latest first, or else at random and from each class in proportion.

    A group counts as its first row's class, or by its last time.
    """
    units = np.arange(len(classes))
    if groups is not None:
        _, firsts, units = np.unique(groups, return_index=True, return_inverse=True)
        classes = classes[firsts]
    if times is not None:
        latest = np.full(len(classes), -np.inf)
        np.maximum.at(latest, units, times)
        distinct, turns = np.unique(-latest, return_inverse=True)
        return Queue(turns[units], len(distinct) - 1, True)

    order = np.random.default_rng(seed).permutation(len(classes))
    sizes = np.bincount(classes)
    if len(sizes) > 1:
        shuffled = classes[order].astype(np.min_scalar_type(len(sizes)))  # They sort far faster.
        by_class = np.argsort(shuffled, kind="stable")
        rank = np.empty(len(classes))
        rank[by_class] = np.arange(len(classes)) - (np.cumsum(sizes) - sizes)[shuffled[by_class]]
        share = (rank + 1) / sizes[shuffled]
        order = order[np.argsort(share, kind="stable")]
    turns = np.empty_like(order)
    turns[order] = np.arange(len(order))
    spare = len(order) - int(np.count_nonzero(sizes))
    return Queue(turns[units], spare if spare or groups is None else len(order) - 1, False)

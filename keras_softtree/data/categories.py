"""Keeping only the categories that the training rows can teach."""

from collections.abc import Sequence

import numpy as np

from keras_softtree.columns import Column

MAX_CATEGORIES = 100
"""For each column. The rest count as one unknown category."""

# One seen once teaches nothing, and may be a name or an address that the model should not hold.
_FEWEST_ROWS = 2


def commonest(columns: Sequence[Column], codes: np.ndarray) -> tuple[Column, ...]:
    """The columns, with the commonest categories of these rows only."""

    def narrowed(column: Column, cells: np.ndarray) -> Column:
        if column.categories is None:
            return column
        counts = np.bincount(cells[cells >= 0].astype(int))
        kept = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
        names = (column.categories[code] for code in kept if counts[code] >= _FEWEST_ROWS)
        return Column(column.name, tuple(names))

    return tuple(map(narrowed, columns, codes.T))


def recoded(codes: np.ndarray, before: Sequence[Column], after: Sequence[Column]) -> np.ndarray:
    codes = codes.copy()
    for cells, old, new in zip(codes.T, before, after, strict=True):
        if old.categories is not None:
            known = cells >= 0
            cells[known] = new.codes(list(old.categories))[cells[known].astype(int)]
    return codes

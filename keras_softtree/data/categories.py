"""What the training rows decide about a table's columns: their categories, and a typical row."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from keras_softtree.columns import Column, sources

MOST_FLAGS = 100
"""A column with more categories is also given as the target's mean in each."""
MAX_CATEGORIES = 100_000
"""For each column. The rarest of any more count as one unknown category."""

# One seen once teaches nothing, and may be a name or an address that the model should not hold.
_FEWEST_ROWS = 2
_MOST_MEANS = 32
_FOLDS = 5
_TYPICAL_ROWS = 20_000


def measures(targets: np.ndarray, classes: Sequence[str] | None) -> dict[str, np.ndarray]:
    """What is averaged over each category, by its name in words."""
    if classes is None:
        centred = (targets - targets.mean(axis=0, dtype=float)).T[:_MOST_MEANS]
        return {"mean target" + f" {i + 1}" * bool(i): values for i, values in enumerate(centred)}
    commonest = np.argsort(-np.bincount(targets), kind="stable")[:_MOST_MEANS]
    return {f"share of {classes[k]}": targets == k for k in commonest[len(commonest) == 2 :]}


def fit_columns(
    columns: Sequence[Column], codes: np.ndarray, targets: np.ndarray, classes: Sequence[str] | None
) -> tuple[Column, ...]:
    """The columns with the categories of these rows only, the commonest first."""
    fitted: list[Column] = []
    for first, parts in sources(columns):
        if first.categories is None:
            fitted += _with_typical(
                columns[parts], codes[:: len(codes) // _TYPICAL_ROWS + 1, parts]
            )
            continue
        cells = codes[:, parts.start]
        counts = np.bincount(cells[cells >= 0].astype(int))
        kept = np.argsort(-counts, kind="stable")[: MOST_FLAGS if first.legacy else MAX_CATEGORIES]
        names = tuple(first.categories[code] for code in kept[counts[kept] >= _FEWEST_ROWS])
        fitted.append(column := replace(first, categories=names, typical=0.0 if names else None))
        if len(names) > MOST_FLAGS:
            cells = _recoded_cells(cells, first, column)
            for title, values in measures(targets, classes).items():
                means = _means(cells, values, len(names)).tolist()
                fitted.append(
                    Column(
                        first.name, part="mean", means=tuple(means), mean_of=title, typical=means[0]
                    )
                )
    return tuple(fitted)


def _with_typical(parts: Sequence[Column], codes: np.ndarray) -> list[Column]:
    """The parts of the median date go together."""
    codes = codes[~np.isnan(codes[:, 0])]
    if not len(codes):
        return list(parts)
    median = codes[np.argpartition(codes[:, 0], len(codes) // 2)[len(codes) // 2]]
    return [
        replace(part, typical=code, extent=_extent(cells))
        for part, code, cells in zip(parts, median.tolist(), codes.T, strict=True)
    ]


def _extent(codes: np.ndarray) -> tuple[float, float, float]:
    """
    >>> _extent(np.array([1.25, 30, 7.5]))
    (1.25, 30.0, 0.01)
    """
    low, high, sample = float(codes.min()), float(codes.max()), codes[:500].astype(np.float64)
    first = -math.floor(math.log10(high - low or 1))
    for places in range(min(first + 4, 0), first + 5):
        if np.allclose(sample.round(places), sample, rtol=2e-7, atol=0):
            break
    return low, high, 10.0**-places


def _means(cells: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Each category's mean, and last that of all, shrunk as far as chance could explain it.

    That is the empirical Bayes encoding of Micci-Barreca (2001).
    """
    known = cells >= 0
    places, overall = cells[known].astype(int), values.mean()
    centred = values[known] - overall
    sizes, sums = np.bincount(places, minlength=count), np.bincount(places, centred, count)
    seen, explained = int(np.count_nonzero(sizes)), float(np.sum(sums**2 / np.maximum(sizes, 1)))
    within = max(float(centred @ centred - explained), 0.0) / max(len(places) - seen, 1)
    between = (explained - seen * within) / max(len(places), 1)
    prior_rows = np.clip(within / between, 0.01, 1000) if between > 0 else 1000
    return (overall + np.append(sums / (sizes + prior_rows), 0)).astype(np.float32)


def cross_fit(
    columns: Sequence[Column],
    codes: np.ndarray,
    averaged: dict[str, np.ndarray],
    units: np.ndarray,
) -> None:
    """Give training rows the means of other rows, or a head would find their own targets in them.

    Rows with one number in `units` do not count as others.
    """
    folds = np.random.default_rng(0).integers(_FOLDS, size=units.max() + 1)[units]
    for first, parts in sources(columns):
        cells = codes[:, parts.start]
        for index in range(parts.start + 1, parts.stop) if first.categories else ():
            for fold in np.unique(folds):
                own, values = folds == fold, averaged[columns[index].mean_of]
                if not own.all():
                    means = _means(cells[~own], values[~own], len(first.categories or ()))
                    codes[own, index] = replace(columns[index], means=tuple(means)).encode(
                        cells[own]
                    )


def recoded(codes: np.ndarray, before: Sequence[Column], after: Sequence[Column]) -> np.ndarray:
    """The codes of the same cells, for columns that have other categories."""
    pairs = list(zip(sources(before), sources(after), strict=True))
    taken = [
        old.start + (0 if first.categories is not None else offset)
        for (first, old), (_, new) in pairs
        for offset in range(new.stop - new.start)
    ]
    codes = codes.take(taken, axis=1)
    for (old, _), (new, parts) in pairs:
        if old.categories is not None:
            cells = _recoded_cells(codes[:, parts.start], old, new)
            for index in range(parts.start, parts.stop):
                codes[:, index] = after[index].encode(cells)
    return codes


def _recoded_cells(cells: np.ndarray, old: Column, new: Column) -> np.ndarray:
    codes = np.append(new.codes(list(old.categories or ())), [np.nan, -1]).astype(np.float32)
    return codes[np.nan_to_num(cells, nan=-2).astype(int)]

"""Choosing a table's features, from its training rows alone."""

import itertools
from collections.abc import Iterator

import numpy as np

from keras_softtree.calendar_parts import NAMES
from keras_softtree.columns import Column
from keras_softtree.data import Schema, Split
from keras_softtree.data.categories import MOST_FLAGS
from keras_softtree.errors import InputError
from keras_softtree.layers.table_features import Feature

NOTHING_TO_LEARN = (
    "There is nothing to learn from: in the training rows, every column is constant or has text "
    "that never repeats."
)

_FITTING_ROWS = 100_000
# Cells further from the median than this many times the middle 90% are clipped.
_FENCE = 4
# For each column, and in all.
_MOST_BINS = {"binned": (24, 400), "few_bins": (12, 120)}
_FEWEST_BIN_ROWS = 16
_FLAGS_BESIDE_MEANS = 16


def fit_features(split: Split, schema: Schema, style: str) -> list[Feature]:
    """One-hot categories, and numbers in one of four styles.

    - `"raw"`: unchanged, for classic trees, which handle missing values themselves.
    - `"scaled"`: standardised, so that a gate is linear in each column and can be read.
    - `"binned"`: also as one ramp for each bin, so that a gate can bend with each column. That is
      the piecewise linear encoding of Gorishniy, Rubachev and Babenko (2022).
    - `"few_bins"`: the same with fewer ramps, beside hard trees that take the sharp steps.
    """
    assert schema.columns is not None
    sample = split.sample(_FITTING_ROWS)
    numeric = sum(column.categories is None for column in schema.columns)
    for_each, in_all = _MOST_BINS.get(style, (0, 0))
    bins = min(for_each, in_all // max(numeric, 1))
    features, classes = [], schema.is_classification
    for index, (column, cells) in enumerate(zip(schema.columns, sample.inputs().T, strict=True)):
        missing = np.isnan(cells)
        if column.categories is None and style == "raw":
            features.append(Feature(index, "raw"))
            continue
        if column.categories is None and not missing.all():
            targets = sample.targets[~missing] - (schema.origin or 0)
            features += _number_features(index, cells, targets, bins, classes)
        flags = [
            Feature(index, "category", code, centre=float(np.mean(cells == code)))
            for code in _flagged(column, style)
        ]
        if missing.any() and (index == 0 or schema.columns[index - 1].name != column.name):
            flags.append(Feature(index, "missing", centre=float(missing.mean())))
        features += [flag._replace(centre=0.0) for flag in flags] if style == "raw" else flags
    if not features:
        raise InputError(NOTHING_TO_LEARN)
    return features


def _flagged(column: Column, style: str) -> range:
    """The codes that get a flag. A linear gate could not single out a weekday or a month."""
    if column.part in NAMES and style == "scaled":
        return range(1, len(NAMES[column.part]) + 1)
    count = len(column.categories or ())
    return range(count if count <= MOST_FLAGS else _FLAGS_BESIDE_MEANS)


def _number_features(
    index: int, cells: np.ndarray, targets: np.ndarray, bins: int, classes: bool
) -> Iterator[Feature]:
    values = cells[~np.isnan(cells)].astype(np.float64)
    lower, median, upper = np.quantile(values, [0.05, 0.5, 0.95]).tolist()
    reach = _FENCE * (upper - lower) or np.inf
    low, high = max(values.min(), median - reach), min(values.max(), median + reach)
    if low == high:
        return
    filled = np.nan_to_num(cells.astype(np.float64), nan=median)

    def ramp(low: float, high: float, scale: float | None) -> Feature:
        clipped = filled.clip(low, high)
        numbers = (low, high, median, clipped.mean(), scale or clipped.std())
        return Feature(index, "number", *map(float, numbers))

    yield ramp(low, high, None)
    if bins > 1 and len(edges := _bin_edges(values, targets, bins, classes)) > 2:
        yield from (ramp(a, b, b - a) for a, b in itertools.pairwise(edges))


def _bin_edges(values: np.ndarray, targets: np.ndarray, bins: int, classes: bool) -> np.ndarray:
    """The splits of a tree on this column alone, which stops where chance could explain a gain."""
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    # A tree takes values that differ by under 1e-7 for equal, so it is given their ranks.
    distinct, ranks = np.unique(values, return_inverse=True)
    tree = (DecisionTreeClassifier if classes else DecisionTreeRegressor)(
        max_leaf_nodes=bins,
        min_samples_leaf=_FEWEST_BIN_ROWS,
        min_impurity_decrease=(1 if classes else 2 * float(targets.var())) / len(values),
        random_state=0,
    )
    nodes = tree.fit(ranks[:, None], targets).tree_
    inner = np.interp(nodes.threshold[nodes.feature >= 0], np.arange(len(distinct)), distinct)
    return np.unique(np.r_[distinct[0], inner, distinct[-1]].astype(np.float32))

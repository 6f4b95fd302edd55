"""How many rows reach each leaf of a single tree, and how wrong it is about them."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from keras_softtree.data import Split
from keras_softtree.data.categories import recoded
from keras_softtree.data.dataset import batch_rows
from keras_softtree.scoring.predictor import Predictor

LeafFigures: TypeAlias = dict[str, list[list[float]]]
"""For each kind of rows, and each leaf that they reach: its number, rows, and error % or RMSE."""


def leaf_figures(predictor: Predictor, splits: Mapping[str, Split | None]) -> LeafFigures:
    return {name: _by_leaf(predictor, split) for name, split in splits.items() if split}


def _by_leaf(predictor: Predictor, split: Split) -> list[list[float]]:
    schema, leaves, losses = predictor.schema, [], []
    columns = schema.columns or ()
    has_means = any(column.means for column in columns)
    for inputs, targets in split.batches(batch_rows(schema)):
        # Training rows carry the means of other rows, which the finished model does not use.
        answers = predictor(recoded(inputs, columns, columns) if has_means else inputs)
        leaves.append(np.zeros(len(inputs), int) if answers.leaf is None else answers.leaf)
        if schema.is_classification:
            losses.append(schema.predicted(answers.outputs) != targets)
        else:
            losses.append(np.square(answers.outputs - targets.astype(np.float64)).mean(axis=1))
    reached, places, sizes = np.unique(
        np.concatenate(leaves), return_inverse=True, return_counts=True
    )
    means = np.bincount(places, np.concatenate(losses)) / sizes
    errors = 100 * means if schema.is_classification else np.sqrt(means)
    return [
        list(own) for own in zip(reached.tolist(), sizes.tolist(), errors.tolist(), strict=True)
    ]

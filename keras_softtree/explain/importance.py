"""How much a model relies on each column of a table."""

import math
from dataclasses import replace

import numpy as np

from keras_softtree.data import Split, load_split
from keras_softtree.data.loading import Data
from keras_softtree.data.store import RowStore
from keras_softtree.errors import InputError
from keras_softtree.opening import ModelSource, load_model, predictor_of
from keras_softtree.scoring import Predictor, headline, running_score

_ROWS = 2000


def feature_importance(
    model: ModelSource, data: Data, *, target: str | None = None
) -> dict[str, float]:
    """By how much the error rises when each column is shuffled, the largest first.

    That is Breiman's permutation importance, in points of error or in the units of the RMSE, on
    up to 2,000 rows of a table. It works for every head. Columns that say the same thing cover
    for each other, so each may score low. A plain Keras model needs its `target` column.
    """
    loaded = load_model(model, target=target)
    if loaded.schema is None or not loaded.schema.is_table:
        raise InputError("Feature importance needs a model that was trained on a table.")
    return shuffled_columns(predictor_of(loaded), load_split(data, loaded.schema))


def shuffled_columns(predictor: Predictor, split: Split) -> dict[str, float]:
    sample = split.sample(_ROWS)
    # A small table is shuffled several times over.
    sample = sample.subset(np.tile(np.arange(len(sample)), math.ceil(_ROWS / len(sample))))
    codes, random = sample.inputs(), np.random.default_rng(0)
    before, rises = headline(running_score(predictor, sample)), {}
    for index, column in enumerate(predictor.schema.columns or ()):
        changed = codes.copy()
        random.shuffle(changed[:, index])
        rows = replace(sample, store=RowStore.of(changed), rows=np.arange(len(changed)))
        rises[column.name] = headline(running_score(predictor, rows)) - before
    return dict(sorted(rises.items(), key=lambda item: -item[1]))

"""How much a model leans on each column of a table."""

import math
from dataclasses import replace

import numpy as np

from keras_softtree.data import Split, load_split
from keras_softtree.data.loading import Data
from keras_softtree.data.store import RowStore
from keras_softtree.errors import InputError
from keras_softtree.export.endpoint import Endpoint, ModelOrRun, open_keras
from keras_softtree.scoring import KerasPredictor, headline, running_score

_ROWS = 2000


def feature_importance(model: ModelOrRun, data: Data) -> dict[str, float]:
    """By how much the error rises when each column is shuffled, the largest first.

    That is Breiman's permutation importance, in points of error or in the units of the RMSE, on
    up to 2,000 rows of a table. It works for every head. Columns that say the same thing cover
    for each other, so each may score low.
    """
    endpoint = Endpoint(open_keras(model, None, None))
    if endpoint.schema is None or endpoint.schema.columns is None:
        raise InputError("Feature importance needs a model that was trained on a table.")
    predictor = KerasPredictor(endpoint.model, endpoint.schema)
    return shuffled_columns(predictor, load_split(data, endpoint.schema))


def shuffled_columns(predictor: KerasPredictor, split: Split) -> dict[str, float]:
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

"""How much a model relies on each column of a table."""

from keras_softtree.data.loading import Data
from keras_softtree.errors import InputError
from keras_softtree.opening import ModelSource, load_model, load_to_score, predictor_of
from keras_softtree.scoring.importance import shuffled_columns


def feature_importance(
    model: ModelSource, data: Data, *, target: str | None = None
) -> dict[str, float]:
    """By how much the error rises when each column is shuffled, the largest first.

    That is Breiman's permutation importance, in points of error or in the units of the RMSE, on
    up to 2,000 of the rows that `evaluate` would score. It works for every head. Columns that say
    the same thing cover for each other, so each may score low. A plain Keras model needs its
    `target` column.
    """
    loaded = load_model(model, target=target)
    if loaded.schema is None or not loaded.schema.is_table:
        raise InputError("Feature importance needs a model that was trained on a table.")
    return shuffled_columns(predictor_of(loaded), load_to_score(model, data, loaded.schema))

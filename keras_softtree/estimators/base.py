"""From scikit-learn's `fit` and `predict` to the package's training."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any, Self

import keras
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted

from keras_softtree.columns import encode_all, sources
from keras_softtree.data import Dataset, Schema, Split
from keras_softtree.data.store import RowStore
from keras_softtree.data.tables import reading
from keras_softtree.errors import InputError
from keras_softtree.estimators.inputs import as_table, as_weights
from keras_softtree.estimators.predicting import OutputPredictor
from keras_softtree.layers.column_codes import with_columns
from keras_softtree.progress import bars_only
from keras_softtree.runtime import require_tensorflow
from keras_softtree.scoring.importance import shuffled_columns
from keras_softtree.trainers.boosting.trainer import BoostedTrainer
from keras_softtree.trainers.trainer import TrainingResult
from keras_softtree.training import Settings
from keras_softtree.training.preparing import prepare


class Estimator(BaseEstimator):
    """What all estimators share. Their parameters are fields of `Settings`, except `random_state`.

    Attributes:
        model_: The Keras model, which saves and exports like any other. It takes a dictionary of
            columns, which for an array are named x0, x1 and so on.
        history_: One dictionary of figures for each epoch.
        feature_importances_: Each column's share of the rise in error that shuffling it causes,
            on the validation rows if there are any. They add up to 1, unless none matters.
    """

    _head: str
    random_state: Any

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train. `X` is an array, a sparse matrix or a DataFrame, read as a table is.

        With `X_val` and `y_val`, training stops by those rows, and none of `X` is held out.
        """
        require_tensorflow()
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise InputError("A validation set needs both `X_val` and `y_val`.")
        self._fit(X, y, sample_weight, X_val, y_val, sample_weight_val)
        return self

    def _fit(self, X: Any, y: Any, weights: Any, X_val: Any, y_val: Any, weights_val: Any) -> None:
        chosen = self.get_params()
        seed = check_random_state(chosen.pop("random_state")).randint(2**31 - 1)
        chosen |= {"class_weight": None, "test_fraction": 0, "threshold": "none"}
        if "validation_fraction" not in chosen:  # The head has no use for such rows.
            chosen["validation_fraction"] = None if X_val is not None else 0
        settings = Settings(head=self._head, seed=seed, replicas=1, **chosen)
        if X_val is not None and settings.validation_fraction:
            raise InputError("Give `X_val` or `validation_fraction`, not both.")
        given = settings.given()
        hints = reading.Hints(
            **{f.name: given[f.name] for f in fields(reading.Hints) if f.name in given}
        )

        table = as_table(self, X, reset=True)
        schema = self._schema_for(y)
        inputs = [
            reading.as_input(r, hints) for r in reading.decide(table, table.cells.columns, hints)
        ]
        columns = tuple(part for read in inputs for part in read.parts)
        schema = replace(schema, input_shape=(len(columns),), columns=columns)
        codes = encode_all(columns, [read.values for read in inputs])
        rows, validation = self._split(codes, y, weights, schema, "sample_weight"), None
        if X_val is not None:
            codes = reading.read_codes(as_table(self, X_val, reset=False), columns, None)
            validation = self._split(codes, y_val, weights_val, schema, "sample_weight_val")

        with bars_only(), _generators_kept():
            trainer = prepare(
                Dataset("X", schema, rows, validation, None), settings, may_use_xla=False
            )
            result, data = trainer.train(), trainer.job.data
        self._predictor, self.history_ = OutputPredictor(result.model, data.schema), result.history
        rises = shuffled_columns(self._predictor, data.validation or data.train)
        shares = np.array([max(rises[first.name], 0) for first, _ in sources(columns)])
        self.feature_importances_ = shares / (shares.sum() or 1)
        if X_val is None and isinstance(trainer, BoostedTrainer):
            trainer.refit_leaves(result.model)
        self._keep(result, data)

    def _keep(self, result: TrainingResult, data: Dataset) -> None:
        """Store whatever else this kind of estimator needs from training."""

    def _split(self, codes: np.ndarray, y: Any, weights: Any, schema: Schema, name: str) -> Split:
        targets = self._targets(y, schema)
        check_consistent_length(codes, targets)
        weights = self._weighed(targets, as_weights(weights, len(targets), name))
        rows = Split(RowStore.of(codes), np.arange(len(codes)), targets, weights=weights)
        return rows if weights is None else rows.subset(np.flatnonzero(weights))

    @property
    def model_(self) -> keras.Model:
        check_is_fitted(self)
        return with_columns(self._predictor.model, self._predictor.schema)

    def _schema_for(self, y: Any) -> Schema:
        """The task, from the training targets. It has no columns yet."""
        raise NotImplementedError

    def _targets(self, y: Any, schema: Schema) -> np.ndarray:
        raise NotImplementedError

    def _weighed(self, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
        return weights

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        table, columns = as_table(self, X, reset=False), self._predictor.schema.columns or ()
        return self._predictor(reading.read_codes(table, columns, None)).outputs

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "history_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags


@contextmanager
def _generators_kept() -> Iterator[None]:
    """Training seeds the global generators, which a search around it may be drawing from."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)

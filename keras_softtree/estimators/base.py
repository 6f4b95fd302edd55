"""From scikit-learn's `fit` and `predict` to the package's training."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import keras
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from keras_softtree.data import Dataset, Schema, Split, tables
from keras_softtree.data.cells import Cells
from keras_softtree.data.store import RowStore
from keras_softtree.data.table_files import open_table
from keras_softtree.errors import InputError
from keras_softtree.layers.column_codes import with_columns
from keras_softtree.progress import bars_only
from keras_softtree.runtime import require_tensorflow, without_tf32
from keras_softtree.training import Settings
from keras_softtree.training.preparing import prepare

_PREDICTED_ROWS = 1024
_ROW_MULTIPLE = 64


class Estimator(BaseEstimator):
    """What all four share. Their parameters are fields of `Settings`, except `random_state`.

    Attributes:
        model_: The Keras model, which saves and exports like any other. It takes a dictionary of
            columns, which for an array are named x0, x1 and so on.
        history_: One dictionary of figures for each epoch.
    """

    _head: str
    random_state: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train. `X` is an array or a DataFrame, and may have text and missing values."""
        require_tensorflow()
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        cells = self._cells(X, reset=True)
        targets, class_names = self._targets(y)
        weights = _weights(sample_weight, len(targets))
        check_consistent_length(cells.table.cells, targets)
        columns, codes = tables.read_columns(cells, cells.table.cells.columns)
        outputs = len(class_names) if class_names else targets.shape[1]
        schema = Schema((len(columns),), None, class_names, outputs, columns)
        rows = Split(RowStore.of(codes), np.arange(len(codes)), targets, weights=weights)
        if weights is not None:
            rows = rows.subset(np.flatnonzero(weights))

        chosen = {k: v for k, v in self.get_params().items() if k != "random_state"}
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        settings = Settings(head=self._head, seed=seed, replicas=1, **chosen)
        with bars_only(), _generators_kept():
            trainer = prepare(Dataset("X", schema, rows, None, None), settings)
            result = trainer.train()
        self._coded_model, self.history_ = result.model, result.history
        self._columns = trainer.job.data.schema.columns
        return self

    @property
    def model_(self) -> keras.Model:
        check_is_fitted(self)
        return with_columns(self._coded_model, self._columns)

    def _targets(self, y: Any) -> tuple[np.ndarray, tuple[str, ...] | None]:
        raise NotImplementedError

    @without_tf32()
    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        codes = tables.column_codes(self._cells(X, reset=False), self._columns or ())
        # The last rows of an odd-sized batch are rounded differently, so order would matter.
        padded = np.pad(codes, ((0, -len(codes) % _ROW_MULTIPLE), (0, 0)))
        starts = range(0, len(padded), _PREDICTED_ROWS)
        outputs = [self._coded_model(padded[i : i + _PREDICTED_ROWS]) for i in starts]
        return np.concatenate(outputs, dtype=np.float64)[: len(codes)]

    def _cells(self, X: Any, reset: bool) -> Cells:
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            options = {"dtype": None, "ensure_all_finite": False, "ensure_min_samples": 1 + reset}
            X = pd.DataFrame(validate_data(self, X, reset=reset, **options)).infer_objects()
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(X.shape[1])])
        return Cells(open_table(X.set_axis(names, axis=1), ()))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "history_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class Classifier(ClassifierMixin, Estimator):
    def predict_proba(self, X: Any) -> np.ndarray:
        """`(rows, classes)`, in the order of `classes_`."""
        outputs = self._outputs(X)
        return outputs / outputs.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        best = self._outputs(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def _targets(self, y: Any) -> tuple[np.ndarray, tuple[str, ...]]:
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("There is only one class in y. Two or more are needed.")
        return numbers.astype(np.int32), tuple(map(str, self.classes_))


class Regressor(RegressorMixin, Estimator):
    def predict(self, X: Any) -> np.ndarray:
        outputs = self._outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def _targets(self, y: Any) -> tuple[np.ndarray, None]:
        y = check_array(y, ensure_2d=False, dtype=np.float32, input_name="y")
        return y.reshape(len(y), -1), None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _weights(sample_weight: Any, rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (rows,):
        raise InputError(f"`sample_weight` must have shape ({rows},). It has {weights.shape}.")
    if weights.min() < 0 or not weights.any():
        raise InputError("Sample weights must not be negative, or all zero.")
    return np.asarray(weights)


@contextmanager
def _generators_kept() -> Iterator[None]:
    """Training seeds the global generators, which a search around it may be drawing from."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)

"""What classifiers and regressors do with `y`."""

from typing import Any

import keras
import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.utils import check_array
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from keras_softtree.data import Schema
from keras_softtree.errors import InputError, listing
from keras_softtree.estimators.base import Estimator
from keras_softtree.estimators.inputs import as_table
from keras_softtree.origins import origin_of


class Classifier(ClassifierMixin, Estimator):
    """With several targets, `estimators_` has a classifier for each, and `classes_` is a list."""

    class_weight: Any
    classes_: Any
    estimators_: list[Any]

    def _fit(self, X: Any, y: Any, weights: Any, X_val: Any, y_val: Any, weights_val: Any) -> None:
        if hasattr(self, "estimators_"):
            del self.estimators_
        if (y := _columns(y, None)).shape[1] == 1:
            super()._fit(X, y, weights, X_val, y_val, weights_val)
            return
        as_table(self, X, reset=True)
        each = (
            self.class_weight
            if isinstance(self.class_weight, list)
            else [self.class_weight] * y.shape[1]
        )
        held = [None] * y.shape[1] if y_val is None else _columns(y_val, None).T
        if not len(each) == len(held) == y.shape[1]:
            raise InputError(
                "`y_val` and a list for `class_weight` need one entry for each target."
            )
        self.estimators_ = [
            clone(self)
            .set_params(class_weight=own)
            .fit(X, labels, weights, X_val=X_val, y_val=labels_val, sample_weight_val=weights_val)
            for labels, labels_val, own in zip(y.T, held, each, strict=True)
        ]
        self.classes_ = [one.classes_ for one in self.estimators_]
        self.history_ = [one.history_ for one in self.estimators_]
        self.feature_importances_ = np.mean(
            [one.feature_importances_ for one in self.estimators_], 0
        )

    @property
    def model_(self) -> keras.Model:
        if hasattr(self, "estimators_"):
            raise AttributeError("Each target has a `model_` of its own, in `estimators_`.")
        return super().model_

    def predict_proba(self, X: Any) -> Any:
        """`(rows, classes)` in the order of `classes_`, or a list with one for each target."""
        check_is_fitted(self)
        if hasattr(self, "estimators_"):
            return [one.predict_proba(X) for one in self.estimators_]
        outputs = self._outputs(X)
        return outputs / outputs.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if hasattr(self, "estimators_"):
            return np.stack([one.predict(X) for one in self.estimators_], axis=1)
        return np.asarray(self.classes_[self._outputs(X).argmax(axis=1)])

    def _schema_for(self, y: np.ndarray) -> Schema:
        check_classification_targets(labels := y[:, 0])
        self.classes_ = np.unique(labels)
        if len(self.classes_) < 2:
            raise InputError("There is only one class in y. Two or more are needed.")
        self._class_weights = compute_class_weight(
            self.class_weight, classes=self.classes_, y=labels
        )
        return Schema((), None, tuple(map(str, self.classes_)), len(self.classes_))

    def _targets(self, y: Any, schema: Schema) -> np.ndarray:
        present, places = np.unique(_columns(y, None).ravel(), return_inverse=True)
        numbers = {label: number for number, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in present.tolist() if label not in numbers]:
            raise InputError(f"`y_val` has classes that `y` lacks: {listing(unknown)}.")
        return np.array([numbers[label] for label in present.tolist()], np.int32)[places]

    def _weighed(self, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
        if self.class_weight is None:
            return weights
        return np.asarray(self._class_weights[targets] * (1 if weights is None else weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class Regressor(RegressorMixin, Estimator):
    def predict(self, X: Any) -> np.ndarray:
        outputs = self._outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def _schema_for(self, y: Any) -> Schema:
        origin = tuple(map(origin_of, _columns(y, np.float64).T))
        return Schema((), None, None, len(origin), origin=origin if any(origin) else None)

    def _targets(self, y: Any, schema: Schema) -> np.ndarray:
        targets = _columns(y, np.float64 if schema.origin else np.float32)
        if targets.shape[1] != schema.outputs:
            raise InputError(f"`y_val` must have {schema.outputs} columns, as `y` has.")
        return targets


def _columns(y: Any, dtype: type | None) -> np.ndarray:
    y = check_array(y, ensure_2d=False, dtype=dtype, input_name="y")
    return np.asarray(y.reshape(len(y), -1))

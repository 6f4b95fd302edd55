"""Fitting a scikit-learn or XGBoost estimator, and converting it to a layer."""

import copy
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from keras_softtree.errors import InputError
from keras_softtree.models import assemble
from keras_softtree.scoring import Answers, Predictor
from keras_softtree.scoring.keras_predictor import KerasPredictor
from keras_softtree.scoring.predictor import WithSchema
from keras_softtree.trainers.growing import GrowingTrainer
from keras_softtree.trainers.preprocessing import fit_preprocessing
from keras_softtree.trainers.trainer import Job


class ClassicTrainer(GrowingTrainer):
    """With `predict`, the fitted estimator itself is scored, which is faster than its layer.

    The conversion has checked that the two agree.
    """

    def __init__(
        self,
        job: Job,
        estimator: Any,
        convert: Callable[[Any], keras.Layer],
        predict: Callable[[Any, np.ndarray], np.ndarray] | None = None,
    ) -> None:
        super().__init__(job)
        self._estimator, self._convert, self._predict = estimator, convert, predict
        self._preprocessing = fit_preprocessing(job, "raw")()
        check_memory(job, self._preprocessing)

    def grow(self) -> tuple[keras.Model, Predictor]:
        job, schema = self.job, self.job.data.schema
        x, y = feature_matrix(job, self._preprocessing), job.data.train.targets
        fitted = fit_estimator(copy.copy(self._estimator), job, x, y - (schema.origin or 0))
        del x
        head = self._convert(fitted)
        head.name = job.settings.head.replace("-", "_")
        model, predict = assemble(schema.input_shape, [self._preprocessing, head]), self._predict
        if predict is None:
            return model, KerasPredictor(model, schema)

        def answer(inputs: np.ndarray) -> Answers:
            outputs = predict(fitted, np.asarray(self._preprocessing(inputs))).reshape(
                len(inputs), -1
            )
            return Answers(outputs + np.array(schema.origin) if schema.origin else outputs)

        return model, WithSchema(schema, answer)


def check_memory(job: Job, preprocessing: keras.Layer) -> int:
    """Return the number of features, if all training rows of them fit in memory."""
    rows, limit = job.data.train, job.settings.memory_limit_gb
    width = np.size(preprocessing(rows.inputs(slice(1))))
    if (needed := 4 * width * len(rows) / 1e9) > limit:
        raise InputError(
            f"Classic trees need all {len(rows):,} rows of {width:,} features in memory: "
            f"{needed:.3g} GB, past the limit of {limit:g} GB. Use fewer rows, or raise "
            "`memory_limit_gb`."
        )
    return width


def feature_matrix(job: Job, preprocessing: keras.Layer) -> np.ndarray:
    """All training rows as the head sees them."""
    rows, start = job.data.train, 0
    x = np.empty((len(rows), check_memory(job, preprocessing)), np.float32)
    for inputs, _ in rows.batches(8192):
        x[start : (start := start + len(inputs))] = np.reshape(
            preprocessing(inputs), (len(inputs), -1)
        )
    return x


def fit_estimator(estimator: Any, job: Job, x: np.ndarray, y: np.ndarray) -> Any:
    schema, weights = job.data.schema, job.data.train.weights
    if not schema.is_classification:
        y = y[:, 0] if schema.outputs == 1 else y
    elif len(absent := np.setdiff1d(np.arange(schema.outputs), y)):
        # Both libraries count the classes that they see, so each absent one gets a weightless row.
        weights = np.r_[np.ones(len(y)) if weights is None else weights, np.zeros(len(absent))]
        x, y = np.r_[x, x[:1].repeat(len(absent), axis=0)], np.r_[y, absent]
    return estimator.fit(x, y, sample_weight=weights)

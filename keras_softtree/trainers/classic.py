"""Fitting a scikit-learn or XGBoost estimator, and converting it to a layer."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_softtree.errors import InputError
from keras_softtree.models import assemble
from keras_softtree.scoring import running_score
from keras_softtree.scoring.keras_predictor import KerasPredictor
from keras_softtree.trainers.history import write_history
from keras_softtree.trainers.preprocessing import fit_preprocessing
from keras_softtree.trainers.trainer import Job, TrainingResult

_SCORED_ROWS = 20_000


class ClassicTrainer:
    def __init__(self, job: Job, estimator: Any, convert: Callable[[Any], keras.Layer]) -> None:
        if job.callbacks or job.loss is not None:
            raise InputError(f"The head '{job.settings.head}' takes no callbacks and no loss.")
        self.job, self._estimator, self._convert = job, estimator, convert
        self._preprocessing = fit_preprocessing(job, "raw")()
        self._x = feature_matrix(job, self._preprocessing)

    def restore(self, checkpoint: Path) -> int:
        return 0

    def plan(self) -> str:
        return f"Growing {self.job.settings.head}."

    def blank_model(self) -> keras.Model:
        """Classic trees have no shape until they are grown."""
        job = self.job
        head = self._convert(fit_estimator(self._estimator, job, self._x, job.data.train.targets))
        head.name = job.settings.head.replace("-", "_")
        return assemble(job.data.schema.input_shape, [self._preprocessing, head])

    def train(self, folder: Path | None = None, tensorboard: bool = False) -> TrainingResult:
        began, data = time.monotonic(), self.job.data
        model = self.blank_model()
        seconds, predictor = time.monotonic() - began, KerasPredictor(model, data.schema)
        row: dict[str, float] = {"epoch": 1}
        for prefix, split in (
            ("", data.train.sample(_SCORED_ROWS)),
            ("validation_", data.validation),
        ):
            if split:
                figures = running_score(predictor, split)
                row |= {prefix + name: value for name, value in figures.items() if name != "rows"}
        if folder is not None:
            write_history(folder, [row], tensorboard)
        return TrainingResult(model, [row], seconds, predictor=predictor)


def feature_matrix(job: Job, preprocessing: keras.Layer) -> np.ndarray:
    """All training rows as the head sees them."""
    rows, limit = job.data.train, job.settings.memory_limit_gb
    width = np.size(preprocessing(rows.inputs(slice(1))))
    if (needed := 4 * width * len(rows) / 1e9) > limit:
        raise InputError(
            f"Classic trees need all {len(rows):,} rows of {width:,} features in memory: "
            f"{needed:.3g} GB, past the limit of {limit:g} GB. Use fewer rows, or raise "
            "`memory_limit_gb`."
        )
    batches = [np.reshape(preprocessing(inputs), (-1, width)) for inputs, _ in rows.batches(4096)]
    return np.concatenate(batches)


def fit_estimator(estimator: Any, job: Job, x: np.ndarray, y: np.ndarray) -> Any:
    schema, weights = job.data.schema, job.data.train.weights
    if not schema.is_classification:
        y = y[:, 0] if schema.outputs == 1 else y
    elif len(absent := np.setdiff1d(np.arange(schema.outputs), y)):
        # Both libraries count the classes that they see, so each absent one gets a weightless row.
        weights = np.r_[np.ones(len(y)) if weights is None else weights, np.zeros(len(absent))]
        x, y = np.r_[x, x[:1].repeat(len(absent), axis=0)], np.r_[y, absent]
    return estimator.fit(x, y, sample_weight=weights)

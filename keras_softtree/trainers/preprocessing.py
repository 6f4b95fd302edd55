"""A model's first layer, which is fitted on the training rows."""

from collections.abc import Callable
from functools import partial

import keras
import numpy as np

from keras_softtree.data import Split
from keras_softtree.layers import TableFeatures
from keras_softtree.trainers.features import fit_features
from keras_softtree.trainers.frozen import on_features
from keras_softtree.trainers.trainer import Job

_STATISTICS_ROWS = 20_000


def fit_preprocessing(job: Job, style: str) -> Callable[[], keras.Layer]:
    """Return a function that makes the layer. `fit_features` describes the styles."""
    job = on_features(job) if job.settings.pretrained else job
    schema, rows = job.data.schema, job.data.train
    if schema.is_table:
        return partial(TableFeatures, fit_features(rows, schema, style), name="features")
    if style == "raw":
        return keras.layers.Flatten
    mean, variance = input_statistics(rows)
    spread = np.sqrt(variance)
    if schema.is_image:
        mean, spread = job.recipe.image_scaling(job.settings, schema, mean, variance)
    scale = 1 / np.where(spread > 0, spread, 1.0)
    offset = np.asarray(-mean * scale)
    return partial(
        keras.layers.Rescaling, scale.tolist(), offset.tolist(), name="scaling", dtype="float32"
    )


def input_statistics(split: Split) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each input value, over a sample of the rows."""
    sample = split.sample(_STATISTICS_ROWS)
    first = sample.inputs(slice(1)).astype(np.float64)  # Keeps the sums small, so they are exact.
    total, squares = np.zeros((2, *first.shape[1:]))
    for inputs, _ in sample.batches():
        total += (inputs - first).sum(axis=0)
        squares += np.square(inputs - first).sum(axis=0)
    shift = total / len(sample)
    return first[0] + shift, np.maximum(squares / len(sample) - shift**2, 0)

"""Training a head on a frozen backbone, whose features are computed once."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import keras
import numpy as np
import tensorflow as tf

from keras_softtree.data import Split
from keras_softtree.data.store import RowStore
from keras_softtree.errors import InputError
from keras_softtree.models.assembly import behind
from keras_softtree.models.loaded import in_float32
from keras_softtree.runtime import without_tf32
from keras_softtree.scoring.keras_predictor import KerasPredictor
from keras_softtree.scoring.predictor import WithSchema
from keras_softtree.trainers.given_models import fresh_copy, pretrained_backbone
from keras_softtree.trainers.trainer import Job, Trainer, TrainingResult

_BATCH_ROWS = 32

# The features last as long as the data, so the trials of a search share them.
_FEATURES: WeakKeyDictionary[RowStore, WeakKeyDictionary[keras.Model, RowStore]] = (
    WeakKeyDictionary()
)


def on_features(job: Job) -> Job:
    """The job of training the head alone, with the backbone's features as its inputs."""
    data, backbone = job.data, pretrained_backbone(job.settings, job.data.schema)
    features = replace(
        data,
        schema=replace(
            data.schema, input_shape=backbone.output_shape[1:], pixel_max=None, pixel_scale=None
        ),
        train=features_of(backbone, data.train),
        validation=data.validation and features_of(backbone, data.validation),
        test=None,
    )
    settings = replace(job.settings, backbone="none", pretrained=False, fine_tune=False)
    return job._replace(settings=settings, data=features, frozen=backbone)


def features_of(backbone: keras.Model, split: Split) -> Split:
    known = _FEATURES.setdefault(store := split.store, WeakKeyDictionary())
    if backbone not in known:
        shape = backbone.output_shape[1:]
        with without_tf32():
            chunks = _computed(backbone, store)
            known[backbone] = RowStore(chunks, store.count, shape, np.float32, "Computing features")
    return replace(split, store=known[backbone])


def _computed(backbone: keras.Model, store: RowStore) -> Iterator[np.ndarray]:
    function = tf.function(partial(backbone, training=False), autograph=False)
    with in_float32(backbone):
        traced = function.get_concrete_function(tf.TensorSpec((None, *store.shape)))
    for start in range(0, store.count, _BATCH_ROWS):
        rows = store.take(np.arange(start, min(start + _BATCH_ROWS, store.count)))
        if not np.isfinite(features := traced(tf.constant(rows)).numpy()).all():
            raise InputError("The backbone's features for these rows are NaN or infinite.")
        yield features


class FrozenTrainer:
    """Has `head`, the trainer of a job from `on_features`, return the whole model."""

    def __init__(self, job: Job, head: Trainer) -> None:
        self.job: Job = job._replace(data=job.data.with_hierarchy(head.job.data.schema.hierarchy))
        self.head: Any = head
        self._backbone: keras.Model = head.job.frozen

    def restore(self, checkpoint: Path) -> int:
        return int(self.head.restore(checkpoint))

    def plan(self) -> str:
        return f"The backbone is frozen. {self.head.plan()}"

    def blank_model(self) -> keras.Model:
        """It has a backbone of its own, since weights will be loaded into it."""
        return behind(fresh_copy(self._backbone), self.head.blank_model())

    def train(self, folder: Path | None = None, tensorboard: bool = False) -> TrainingResult:
        result: TrainingResult = self.head.train(folder, tensorboard)
        predictor = KerasPredictor(result.model, self.head.job.data.schema)
        return result._replace(
            model=behind(self._backbone, result.model),
            predictor=WithSchema(self.job.data.schema, predictor),
            for_predictor=partial(features_of, self._backbone),
        )

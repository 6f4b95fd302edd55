"""The training batches. Each follows from the seed and its step number alone.

That is what lets a resumed run, and any number of replicas, see the same batches.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import tensorflow as tf

from keras_softtree.data import Split
from keras_softtree.data.store import CHUNK_BYTES
from keras_softtree.training.settings import Settings

_ORDER_STREAM, _AUGMENT_STREAM = 1, 2


class Batches:
    """Full batches in a new order each epoch. An epoch's last one is filled from its first rows."""

    def __init__(self, split: Split, settings: Settings) -> None:
        self._split, self._settings = split, settings
        self.steps_per_epoch = math.ceil(len(split) / settings.batch_size)
        self.steps = self.steps_per_epoch * settings.epochs
        self._order = lru_cache(2)(self._shuffle)

    def shard(self, step: int, replica: int) -> tuple[np.ndarray, np.ndarray]:
        """One replica's part of a step's batch."""
        settings = self._settings
        size = settings.batch_size // settings.replicas
        part = slice(replica * size, (replica + 1) * size)
        epoch, batch = divmod(step, self.steps_per_epoch)
        indices = self._order(epoch)[batch][part]
        inputs = self._split.store.take_as_stored(self._split.rows[indices])
        if settings.shift or settings.flip:
            random = np.random.default_rng([settings.seed, _AUGMENT_STREAM, step])
            draws = random.random((settings.batch_size, 3))[part]
            inputs = augment(inputs, draws, settings.shift, settings.flip)
        return inputs, self._split.targets[indices]

    def dataset(self, first_step: int, context: tf.distribute.InputContext) -> tf.data.Dataset:
        """The shards of one worker's replicas, step by step."""
        local = context.num_replicas_in_sync // context.num_input_pipelines
        first_replica = context.input_pipeline_id * local
        examples = self.shard(0, 0)

        # Calling Python costs as much as a small model's step, so each call loads several.
        end, together = self.steps * local, max(1, CHUNK_BYTES // (4 * examples[0].size))

        def load(first: Any) -> list[np.ndarray]:
            numbers = range(int(first), min(int(first) + together, end))
            shards = [self.shard(n // local, first_replica + n % local) for n in numbers]
            return [np.stack(part) for part in zip(*shards, strict=True)]

        def elements(first: Any) -> tuple[Any, ...]:
            tensors = tf.numpy_function(load, [first], [example.dtype for example in examples])
            return tuple(map(tf.ensure_shape, tensors, [(None, *x.shape) for x in examples]))

        firsts = tf.data.Dataset.range(first_step * local, end, together)
        return firsts.map(tf.autograph.experimental.do_not_convert(elements)).prefetch(2).unbatch()

    def _shuffle(self, epoch: int) -> np.ndarray:
        random = np.random.default_rng([self._settings.seed, _ORDER_STREAM, epoch])
        shape = (self.steps_per_epoch, self._settings.batch_size)
        rows, weights = random.permutation(len(self._split)), self._split.weights
        if weights is not None:  # Each row comes up as often as it weighs, to within one.
            edges = np.cumsum(weights[rows]) * (len(rows) / weights.sum())
            marks = random.permutation(len(rows)) + random.random()
            rows = rows[np.searchsorted(edges[:-1], marks, side="right")]
        return np.resize(rows, shape)


def augment(images: np.ndarray, draws: np.ndarray, shift: int, flip: bool) -> np.ndarray:
    """Shift and flip each image by its three uniform draws, mirroring at the edges."""
    padded = np.pad(images, ((0, 0), (shift, shift), (shift, shift), (0, 0)), mode="reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, images.shape[1:], axis=(1, 2, 3))
    top, left = (draws[:, :2] * (2 * shift + 1)).astype(int).T
    moved = windows[np.arange(len(images)), top, left, 0]
    flipped = flip & (draws[:, 2] < 0.5)
    moved[flipped] = moved[flipped, :, ::-1]
    return moved

"""The training batches. Each follows from the seed and its step number alone.

That is what lets a resumed run, and any number of replicas, see the same batches.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import tensorflow as tf

from keras_softtree.data import Split
from keras_softtree.settings import Resolved

_ORDER_STREAM, _AUGMENT_STREAM, _CUTOUT_STREAM = 1, 2, 3

# A call from Python costs as much as a small model's step. But Ctrl-C waits for a block to end.
_BLOCK_STEPS, _RAW_BLOCK_STEPS = 16, 128
_BLOCK_BYTES = 8_000_000


class Batches:
    """Full batches in a new order each epoch. An epoch's last one is filled from its first rows."""

    def __init__(self, split: Split, settings: Resolved, single_steps: bool = False) -> None:
        self._split, self._settings = split, settings
        self.steps_per_epoch = math.ceil(len(split) / settings.batch_size)
        self.steps = self.steps_per_epoch * settings.epochs
        self._order = lru_cache(2)(self._shuffle)
        most = _RAW_BLOCK_STEPS if settings.backbone == "none" else _BLOCK_STEPS
        most = (
            1
            if single_steps
            else max(1, min(most, _BLOCK_BYTES // (settings.batch_size * split.store.row_bytes)))
        )
        self._block_size = math.ceil(self.steps_per_epoch / math.ceil(self.steps_per_epoch / most))

    def blocks(self, first_step: int) -> Iterator[range]:
        """The remaining steps, in runs that are loaded and taken at once, within one epoch each."""
        while first_step < self.steps:
            count = min(self._block_size, self.steps_per_epoch - first_step % self.steps_per_epoch)
            yield range(first_step, first_step + count)
            first_step += count

    def shards(self, first_step: int, replica: int) -> tuple[np.ndarray, np.ndarray]:
        """One replica's part of each batch of a block, as `(steps, rows, ...)`.

        A short block is filled up, so that XLA compiles for one shape only.
        """
        settings, split = self._settings, self._split
        size = settings.batch_size // settings.replicas
        part = slice(replica * size, (replica + 1) * size)
        steps = range(first_step, first_step + self._block_size)
        order = self._order(epoch := first_step // self.steps_per_epoch)
        indices = order[np.remainder(steps, self.steps_per_epoch), part]
        inputs = split.store.take_as_stored(split.rows[indices.ravel()])

        def uniform(stream: int, count: int) -> np.ndarray:
            randoms = (np.random.default_rng([settings.seed, stream, step]) for step in steps)
            return np.concatenate([r.random((settings.batch_size, count))[part] for r in randoms])

        if settings.shift or settings.flip:
            draws = uniform(_AUGMENT_STREAM, 3)
            if settings.backbone == "fast":  # In its few epochs, chance would repeat many images.
                draws[:, 2] = (indices.ravel() + epoch) % 2
            inputs = augment(inputs, draws, settings.shift, settings.flip)
        if settings.cutout:
            inputs = cut_out(inputs, uniform(_CUTOUT_STREAM, 2), settings.cutout)
        return inputs.reshape(*indices.shape, *split.store.shape), split.targets[indices]

    def dataset(self, first_step: int, context: tf.distribute.InputContext) -> tf.data.Dataset:
        """For each block, the shards of each of one worker's replicas."""
        local = context.num_replicas_in_sync // context.num_input_pipelines
        first_replica = context.input_pipeline_id * local
        examples = self.shards(0, 0)
        starts = [block.start for block in self.blocks(first_step)]

        def load(number: Any) -> tuple[np.ndarray, np.ndarray]:
            block, replica = divmod(int(number), local)
            return self.shards(starts[block], first_replica + replica)

        # Not `from_generator`: it changes how the whole process allocates memory, and slows it.
        def elements(number: Any) -> tuple[Any, ...]:
            tensors = tf.numpy_function(load, [number], [example.dtype for example in examples])
            return tuple(map(tf.ensure_shape, tensors, [example.shape for example in examples]))

        numbers = tf.data.Dataset.range(len(starts) * local)
        return numbers.map(tf.autograph.experimental.do_not_convert(elements)).prefetch(local)

    def _shuffle(self, epoch: int) -> np.ndarray:
        random = np.random.default_rng([self._settings.seed, _ORDER_STREAM, epoch])
        shape = (self.steps_per_epoch, self._settings.batch_size)
        rows, weights = random.permutation(len(self._split)), self._split.weights
        if weights is not None:  # Each row comes up in proportion to its weight, to within one.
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


def cut_out(images: np.ndarray, draws: np.ndarray, side: int) -> np.ndarray:
    """Fill a square of each image with the colour at its centre, which the two draws place.

    This is the cutout of DeVries and Taylor (2017). The square may hang over the edge.
    """
    rows, columns = (draws * images.shape[1:3]).astype(int).T
    blanked = images.copy()
    for image, row, column in zip(blanked, rows.tolist(), columns.tolist(), strict=True):
        top, left = row - side // 2, column - side // 2
        image[max(top, 0) : top + side, max(left, 0) : left + side] = image[row, column]
    return blanked

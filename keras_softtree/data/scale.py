"""Catching pixels on another scale than a model was trained on, which would give wrong answers."""

from typing import NamedTuple

import numpy as np

from keras_softtree.data.store import RowStore, rows_per_chunk

_SAMPLE_ROWS = 200
_FEWEST_FLAT_PIXELS = 64
# Fewer rows than this may just happen to be dark, or to have no negative value.
_MANY_ROWS = 20


class PixelScale(NamedTuple):
    """The values of a set of pictures. Medians are used, so that a few odd pixels do not count."""

    low: float
    """The median of each picture's lowest value."""
    high: float
    """The median of each picture's highest value."""
    peak: float
    """The largest absolute value of all."""


def holds_pixels(store: RowStore) -> bool:
    """Whether rows are images, or vectors that look like flattened ones."""
    flattened = store.shape[0] >= _FEWEST_FLAT_PIXELS and store.low == 0 and store.high in (1, 255)
    return len(store.shape) == 3 or flattened


def measure(store: RowStore) -> PixelScale:
    count = min(store.count, _SAMPLE_ROWS, 8 * rows_per_chunk(store.shape))
    sample = store.take(np.random.default_rng(0).choice(store.count, count, replace=False))
    rows = sample.reshape(count, -1)
    low, high = np.median([rows.min(axis=1), rows.max(axis=1)], axis=1).tolist()
    return PixelScale(low, high, max(-store.low, store.high))


def is_on_another_scale(
    store: RowStore, trained: PixelScale | None, pixel_max: float | None
) -> bool:
    """Whether these rows plainly differ from the training pixels. What is unknown is None."""
    if trained is None and pixel_max is None:
        return False
    given, many, images = measure(store), store.count >= _MANY_ROWS, len(store.shape) == 3
    low, high, peak = trained or (0, 0, 0)
    peak = max(peak, pixel_max or 0)
    dark_bytes = store.dtype == np.uint8 and pixel_max == 255 and not many

    if given.high > peak * (2 if pixel_max else 8):
        return True  # Such as 0 to 255 for 0 to 1, or 16 bits for 8.
    if 0 < given.peak < max(-low, high) / (8 if many else 64) and not dark_bytes:
        return True  # The reverse.
    if pixel_max == 255 and not dark_bytes and 0 < given.peak <= (8 if store.low < 0 else 1):
        return True  # From 0 to 1, or standardised.
    if images and low >= 0:
        return given.low < -peak / 3  # Centred, where training was not.
    return images and many and low < -high / 8 and store.low >= 0  # The reverse.

"""A `tf.data.Dataset`, or one for each split. It is read once, into a temporary file."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from keras_softtree.data.arrays import Arrays
from keras_softtree.data.dataset import BATCH_ROWS
from keras_softtree.errors import InputError, listing
from keras_softtree.progress import note

_SUFFIXES = {"train": "", "validation": "_val", "test": "_test"}


def open_source(data: Any, labelled: bool) -> Arrays | None:
    splits = data if isinstance(data, Mapping) else {"train": data}
    if not any(map(is_tf_dataset, splits.values())):
        return None
    if splits.keys() - _SUFFIXES.keys() or not all(map(is_tf_dataset, splits.values())):
        raise InputError(
            f"A dictionary of tf.data datasets may have one each for {listing(_SUFFIXES)}. "
            f"This one has: {listing(splits)}."
        )
    return _Datasets(splits, labelled)


def is_tf_dataset(data: Any) -> bool:
    return hasattr(type(data), "element_spec")


class _Datasets(Arrays):
    def __init__(self, splits: Mapping[str, Any], labelled: bool) -> None:
        arrays: dict[str, Any] = {}
        self._orders: dict[str, np.ndarray] = {}
        for split, dataset in splits.items():
            end, batches = _SUFFIXES[split], _batches(dataset, labelled)
            x, y = _read(batches)
            arrays[f"x{end}"] = x
            if labelled:
                order = self._orders[f"x{end}"] = _stable_order(batches, x, y)
                arrays[f"y{end}"] = y[order]
            if names := getattr(dataset, "class_names", None):  # Keras's loaders set it.
                arrays["class_names"] = names
        super().__init__(arrays, "the tf.data.Dataset", labelled)

    def _chunks(self, key: str, size: int) -> Iterator[np.ndarray]:
        rows = self._arrays[key]
        order = self._orders.get(key, np.arange(len(rows)))
        return (rows[order[start : start + size]] for start in range(0, len(rows), size))


def _batches(dataset: Any, labelled: bool) -> Any:
    """The dataset as batches of `(x,)` or `(x, y)`."""
    import tensorflow as tf

    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise InputError("The tf.data.Dataset never ends. Leave out repeat(), and set `epochs`.")
    if not isinstance(dataset.element_spec, tuple):
        dataset = tf.data.Dataset.zip((dataset,))
    specs = dataset.element_spec
    dense = all(isinstance(spec, tf.TensorSpec) and spec.shape.rank is not None for spec in specs)
    if not dense or len(specs) not in ((2,) if labelled else (1, 2)):
        raise InputError(
            "The tf.data.Dataset must give (x, y): two dense tensors of known rank, with no sample "
            f"weights. It gives {specs}."
        )
    x, last = specs[0].shape, specs[-1].shape
    same_length = last.rank > 0 and x[:1].is_compatible_with(last[:1])
    # With no labels, only an open first axis shows that the rows are batched.
    batched = same_length and (x[0] is None or (len(specs) == 2 and x.rank > 1))
    if batched and x[0] is not None and last.rank == 1:  # Or rows, with as many one-hot classes.
        labels = np.array([y for _, y in dataset.take(16).as_numpy_iterator()])
        batched = not (np.isin(labels, (0, 1)).all() and np.all(labels.sum(axis=-1) == 1))
    return dataset if batched else dataset.batch(BATCH_ROWS)


def _read(batches: Any) -> tuple[np.ndarray, np.ndarray]:
    import tensorflow as tf

    room, labels, first = shutil.disk_usage(tempfile.gettempdir()).free / 2, [], None
    with tempfile.TemporaryFile() as file:
        try:
            for x, *y in batches.as_numpy_iterator():
                first = x if first is None else first
                if x.shape[1:] != first.shape[1:] or x.dtype.kind not in "buif":
                    raise InputError("The tf.data.Dataset must give rows of numbers, of one shape.")
                if file.tell() > room:
                    raise InputError("The tf.data.Dataset does not fit in TMPDIR. Does it end?")
                file.write(x.tobytes())
                labels += [each.astype(bytes) if each.dtype == object else each for each in y]
        except tf.errors.OpError as error:
            raise InputError(f"Cannot read the tf.data.Dataset: {error.message[:400]}") from error
        if first is None or not file.tell():
            raise InputError("The tf.data.Dataset has no rows.")
        file.flush()
        rows = np.memmap(file, first.dtype, "r").reshape(-1, *first.shape[1:])
    return rows, np.concatenate(labels or [[]])


def _stable_order(batches: Any, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The rows' own order or, if the dataset shuffles them, one that follows from their content.

    The validation split and resuming both need the same order each time.
    """
    again, _ = next(batches.as_numpy_iterator())
    if again.tobytes() == x[: len(again)].tobytes():
        return np.arange(len(x))
    keys = np.array([_key(row) for row in x])
    if not np.isin([_key(row) for row in again], keys).all():
        note(
            "The tf.data.Dataset gives other rows on each pass, and only one pass is used. To "
            "augment images in every epoch, use the settings shift and flip."
        )
    return np.lexsort((*y.reshape(len(y), -1).T, keys))


def _key(row: np.ndarray) -> bytes:
    return hashlib.blake2b(row.tobytes(), digest_size=12).digest()

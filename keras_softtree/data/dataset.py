"""The types that all kinds of DATA become."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from keras_softtree.columns import Column
from keras_softtree.data import categories
from keras_softtree.data.scale import PixelScale
from keras_softtree.data.store import RowStore, rows_per_chunk
from keras_softtree.files import printable_path

BATCH_ROWS = 256
"""Few enough for any backbone's feature maps."""


@dataclass(frozen=True)
class Schema:
    """What a model takes and returns."""

    input_shape: tuple[int, ...]
    """`(height, width, channels)` or `(features,)`."""
    white: float | None
    """The value of a white pixel, 255 or 1. None if the inputs are not plain pixels."""
    class_names: tuple[str, ...] | None
    """None for regression."""
    outputs: int
    columns: tuple[Column, ...] | None = field(default=None, repr=False)
    """For a table, what each input is."""
    target: str | None = field(default=None, repr=False)
    """For a table, the name of the column to predict."""
    pixel_scale: PixelScale | None = field(default=None, repr=False, compare=False)
    """The values of the training rows, if they were pixels."""
    numbered_classes: bool = field(default=True, repr=False, compare=False)
    """Whether the training data numbered the classes. If not, their order is only our sorting."""
    jpeg_draft: bool = field(default=True, repr=False, compare=False)
    """Whether large JPEGs are shrunk while they are decoded, which changes pixels slightly."""

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Schema":
        names, outputs = content["class_names"], int(content["outputs"])
        if names is not None and len(names) != outputs:
            raise ValueError(f"there are {len(names)} class names for {outputs} outputs")
        shape = tuple(map(int, content["input_shape"]))
        columns = content.get("columns") and tuple(map(Column.from_json, content["columns"]))
        names = names and tuple(map(str, names))
        # A record of 0.2.1 or earlier lacks the last three fields. Names that we sorted, or that
        # are the labels themselves, may or may not have been numbered in the training data.
        numbered = bool(names) and list(names) != sorted(names) and not any(map(str.isdigit, names))
        return cls(
            *(shape, content["white"], names, outputs, columns, content.get("target")),
            pixel_scale=PixelScale(*stored) if (stored := content.get("pixel_scale")) else None,
            numbered_classes=content.get("numbered_classes", numbered),
            jpeg_draft=content.get("jpeg_draft", False),
        )

    @property
    def known_white(self) -> float | None:
        """`white`, unless the training arrays stayed too far below it, as with 0 to 16."""
        too_dark = self.white and self.pixel_scale and self.pixel_scale.peak < self.white / 8
        return None if too_dark else self.white

    @property
    def takes_pictures(self) -> bool:
        """Whether rows are plain grey or colour pixels."""
        return self.known_white is not None and self.input_shape[2:] in ((1,), (3,))


@dataclass(frozen=True, eq=False)
class Split:
    """Some rows of a store. Row i is `store[rows[i]]`, and its target is `targets[i]`."""

    store: RowStore
    rows: np.ndarray
    targets: np.ndarray
    """Class numbers `(rows,)`, or values `(rows, outputs)`. Unlabelled rows have no columns."""
    files: Sequence[str] | None = None
    """The file of each row of the store, if it came from one."""
    weights: np.ndarray | None = None
    """How much each row counts in training, above 0. By default, all alike."""

    def __len__(self) -> int:
        return len(self.rows)

    def subset(self, indices: np.ndarray) -> "Split":
        weights = None if self.weights is None else self.weights[indices]
        return replace(
            self, rows=self.rows[indices], targets=self.targets[indices], weights=weights
        )

    def sample(self, count: int) -> "Split":
        """At most `count` rows, picked at random but always the same."""
        return self.subset(np.sort(np.random.default_rng(0).permutation(len(self))[:count]))

    def inputs(self, indices: Any = slice(None)) -> np.ndarray:
        return self.store.take(self.rows[indices])

    def name(self, index: int) -> str:
        """The row's file, or its number in its array."""
        row = int(self.rows[index])
        return str(row) if self.files is None else printable_path(self.files[row])

    def batches(
        self, most_rows: int = BATCH_ROWS, *, as_stored: bool = False
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Inputs and targets in order, each row once. Inputs are float32 unless `as_stored`."""
        size = min(most_rows, rows_per_chunk(self.store.shape))
        take = self.store.take_as_stored if as_stored else self.store.take
        for start in range(0, len(self), size):
            part = slice(start, start + size)
            yield take(self.rows[part]), self.targets[part]

    def hold_out(self, count: int, seed: int) -> tuple["Split", "Split"]:
        """Split off up to `count` rows, from each class in proportion. Every class keeps a row."""
        order = np.random.default_rng(seed).permutation(len(self))
        classes = self.targets[order] if self.targets.ndim == 1 else np.zeros(len(self), int)
        sizes = np.bincount(classes)
        by_class = np.argsort(classes, kind="stable")
        rank = np.empty(len(self))
        rank[by_class] = np.arange(len(self)) - (np.cumsum(sizes) - sizes)[classes[by_class]]
        share = (rank + 1) / sizes[classes]
        count = min(count, int((share < 1).sum()))
        order = order[np.argsort(share, kind="stable")]
        return self.subset(np.sort(order[count:])), self.subset(np.sort(order[:count]))


@dataclass(frozen=True, eq=False)
class Dataset:
    """Data to train on. `validation` is set only if the source has its own."""

    source: str
    schema: Schema
    train: Split
    validation: Split | None
    test: Split | None

    @property
    def fingerprint(self) -> str:
        """A hash of the content, which stays the same when the files move."""
        # Stored runs hold this hash, so what goes into it for their kinds of data cannot change.
        digest = hashlib.sha256(repr(self.schema).encode())
        if self.schema.columns is not None:
            digest.update(repr((self.schema.columns, self.schema.target)).encode())
        for split in (self.train, self.validation, self.test):
            if split is not None:
                digest.update(split.store.digest.encode())
                digest.update(split.rows.tobytes() + split.targets.tobytes())
        return digest.hexdigest()

    def for_training(self, validation_rows: int, seed: int) -> "Dataset":
        """Hold out rows to validate on. A table keeps the categories of the other rows only."""
        rows, held = self.train.hold_out(validation_rows, seed)
        parted = replace(self, train=rows, validation=held or self.validation)
        if self.schema.columns is None:
            return parted
        return parted.with_columns(categories.commonest(self.schema.columns, rows.inputs()))

    def with_columns(self, columns: tuple[Column, ...]) -> "Dataset":
        """The same table, coded for columns that have other categories."""
        before = self.schema.columns
        assert before is not None

        @cache
        def recoded(store: RowStore) -> RowStore:
            codes = store.take(np.arange(store.count))
            return RowStore.of(categories.recoded(codes, before, columns))

        splits: list[Any] = [
            split and replace(split, store=recoded(split.store))
            for split in (self.train, self.validation, self.test)
        ]
        return Dataset(self.source, replace(self.schema, columns=columns), *splits)

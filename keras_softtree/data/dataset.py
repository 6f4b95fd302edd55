"""The types that all kinds of DATA become."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from keras_softtree.columns import Column
from keras_softtree.data import categories
from keras_softtree.data.schema import Schema
from keras_softtree.data.store import RowStore, rows_per_chunk
from keras_softtree.files import printable_path
from keras_softtree.trees.hierarchy import Hierarchy

BATCH_ROWS = 256
"""Few enough for any backbone's feature maps."""


def held_out_rows(share: float, total: int) -> int:
    return max(1, round(share * total)) if share else 0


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

    @property
    def has_classes(self) -> bool:
        return self.targets.ndim == 1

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
        classes = self.targets[order] if self.has_classes else np.zeros(len(self), int)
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

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content, which stays the same when the files move."""
        # Stored runs hold this hash, so what goes into it for their kinds of data cannot change.
        schema = self.schema
        text = (
            f"Schema(input_shape={schema.input_shape!r}, white={schema.pixel_max!r}, "
            f"class_names={schema.class_names!r}, outputs={schema.outputs!r})"
        )
        digest = hashlib.sha256(text.encode())
        if schema.is_table:
            digest.update(repr((schema.columns, schema.target)).encode())
        for split in (self.train, self.validation, self.test):
            if split is not None:
                digest.update(split.store.digest.encode())
                digest.update(split.rows.tobytes() + split.targets.tobytes())
        return digest.hexdigest()

    def for_training(self, validation_rows: int, seed: int) -> "Dataset":
        """Hold out rows to validate on. A table keeps the categories of the other rows only."""
        rows, held = self.train.hold_out(validation_rows, seed)
        divided = replace(self, train=rows, validation=held or self.validation)
        if self.schema.columns is None:
            return divided
        return divided.with_columns(categories.commonest(self.schema.columns, rows.inputs()))

    def with_hierarchy(self, hierarchy: Hierarchy | None) -> "Dataset":
        """The same data, for a model whose hierarchy has been found already."""
        if hierarchy is self.schema.hierarchy:  # A copy would work out its fingerprint again.
            return self
        return replace(self, schema=replace(self.schema, hierarchy=hierarchy))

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

"""The types that all kinds of DATA become."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from keras_softtree.columns import Column
from keras_softtree.data import categories, holding_out, outliers
from keras_softtree.data.schema import Schema
from keras_softtree.data.store import RowStore, rows_per_chunk
from keras_softtree.files import printable_path
from keras_softtree.trees.hierarchy import Hierarchy

BATCH_ROWS = 256
"""Few enough for any backbone's feature maps."""
TABLE_BATCH_ROWS = 2048


def batch_rows(schema: Schema) -> int:
    return TABLE_BATCH_ROWS if schema.is_table else BATCH_ROWS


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
    groups: np.ndarray | None = None
    """A number for each row of the store. Rows that share one are held out together."""
    times: np.ndarray | None = None
    """The time of each row of the store, if the latest are the ones to hold out."""
    role: str | None = None
    """For rows to score that are not known to be new: "validation", "training" or "unchecked"."""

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
        if len(self) <= count:
            return self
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
        """Split off about `count` rows: the latest, whole groups, or each class in proportion."""
        held = self._queue(seed).first(count) if count else np.zeros(len(self), bool)
        return self.subset(~held), self.subset(held)

    def folds(self, count: int, seed: int) -> list[tuple["Split", "Split"]]:
        """For each fold, the rows to train on and to score, chosen as by `hold_out`."""
        masks = self._queue(seed).folds(count)
        return [(self.subset(rest), self.subset(held)) for rest, held in masks]

    def _queue(self, seed: int) -> holding_out.Queue:
        classes = self.targets if self.has_classes else np.zeros(len(self), int)
        groups, times = (None if x is None else x[self.rows] for x in (self.groups, self.times))
        return holding_out.queue(classes, groups, times, seed)


class Order(NamedTuple):
    """An order that a table's rows are plainly in."""

    column: str
    """One that shows it."""
    times: np.ndarray
    """As for `Split`."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Data to train on. `validation` is set only if the source has its own."""

    source: str
    schema: Schema
    train: Split
    validation: Split | None
    test: Split | None
    order: Order | None = None
    wild: Split | None = None
    """Rows that `for_training` left out, since their targets are taken for mistakes."""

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
            columns = [
                f"Column(name={c.name!r}, categories={c.categories!r})"
                for c in schema.columns or ()
            ]
            listed = ", ".join(columns) + "," * (len(columns) == 1)
            digest.update(f"(({listed}), {schema.target!r})".encode())
        for split in (self.train, self.validation, self.test):
            if split is not None:
                digest.update(split.store.digest.encode())
                digest.update(split.rows.tobytes() + split.targets.tobytes())
                for keys in (split.groups, split.times):
                    digest.update(b"" if keys is None else keys.tobytes())
        return digest.hexdigest()

    def for_training(self, validation_rows: int, seed: int) -> "Dataset":
        """Hold out rows to validate on. A table keeps the categories of the other rows only."""
        schema, rows, wild = self.schema, self.train, self.wild
        if schema.is_table and not schema.is_classification and not schema.is_legacy and not wild:
            wild = rows.subset(far := outliers.wild_rows(rows.targets))
            rows = rows.subset(np.delete(np.arange(len(rows)), far))
        rows, held = rows.hold_out(validation_rows, seed)
        divided = replace(self, train=rows, validation=held or self.validation, wild=wild or None)
        if schema.columns is None:
            return divided
        fitted = categories.fit_columns(
            schema.columns, rows.inputs(), rows.targets, schema.class_names
        )
        return divided.with_columns(fitted)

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
            if all(column.categories is None for column in columns):
                return store
            codes, rows = store.take(np.arange(store.count)), self.train
            codes = categories.recoded(codes, before, columns)
            if store is rows.store and any(column.means for column in columns):
                own = codes[rows.rows]
                units = rows.rows if rows.groups is None else rows.groups[rows.rows]
                averaged = categories.measures(rows.targets, self.schema.class_names)
                categories.cross_fit(columns, own, averaged, units)
                codes[rows.rows] = own
            return RowStore.of(codes)

        splits: dict[str, Any] = {
            name: split and replace(split, store=recoded(split.store))
            for name in ("train", "validation", "test", "wild")
            for split in [getattr(self, name)]
        }
        schema = replace(self.schema, columns=columns, input_shape=(len(columns),))
        return replace(self, schema=schema, **splits)

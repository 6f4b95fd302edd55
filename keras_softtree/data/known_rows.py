"""Knowing the rows that a model was trained on, by their hashes, in any order and any file."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from keras_softtree import files
from keras_softtree.data.dataset import Dataset, Split
from keras_softtree.data.schema import Schema
from keras_softtree.errors import InputError

TRAINING, VALIDATION, NEW = range(3)

_MOST_COLUMNS_TO_COINCIDE = 256
_COINCIDENCES = 0.01
_STANDARD_ERRORS = 3


def row_hashes(split: Split, schema: Schema) -> np.ndarray:
    """64 bits for each row, from its inputs and its target. Runs store them, so this is fixed."""
    own = [i for i, column in enumerate(schema.columns or ()) if column.part != "mean"]
    parts = [np.zeros(0, np.uint64)]
    for inputs, targets in split.batches(max(1, 100_000 // schema.input_size)):
        cells, targets = inputs.reshape(len(inputs), -1), targets.reshape(len(inputs), -1)
        cells = cells[:, own] if 0 < len(own) < schema.input_size else cells
        values = np.concatenate([cells, targets - (schema.origin or 0)], axis=1, dtype=np.float32)
        values += 0  # Minus zero has other bits than zero, and NaN has many forms.
        values[np.isnan(values)] = np.inf
        keys = _mixed(np.arange(1, values.shape[1] + 1, dtype=np.uint64))
        parts.append(_mixed(values.view(np.uint32) ^ keys).sum(axis=1))
    return np.concatenate(parts)


def _mixed(bits: np.ndarray) -> np.ndarray:
    for _ in range(2):
        bits *= np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(32)
    return bits


def rows_coincide(split: Split, schema: Schema) -> bool:
    """Whether the columns have so few values that different cases often give the same row."""
    if schema.input_size > _MOST_COLUMNS_TO_COINCIDE:
        return False
    sample = split.sample(2000)
    inputs = sample.inputs().reshape(len(sample), -1).T
    if schema.columns:  # Later parts follow from the first.
        inputs = inputs[[column.part in (None, "trend", "hour") for column in schema.columns]]
    twins = float(len(split))
    for values in (*inputs, *sample.targets.reshape(len(sample), -1).T):
        counts = np.unique(values, return_counts=True)[1]
        twins *= int(np.sum(counts * (counts - 1))) / max(1, len(sample) * (len(sample) - 1))
    return bool(twins > _COINCIDENCES)


def with_copies_together(split: Split, schema: Schema) -> Split:
    """Make groups of a row and its copies, so that no split has one on each side.

    A row that a large share of the table repeats is a common case, and no copy.
    """
    if split.groups is not None or split.times is not None or rows_coincide(split, schema):
        return split
    hashes = row_hashes(split, schema)
    if np.diff(np.sort(hashes)).all():
        return split
    _, firsts, kinds, counts = np.unique(hashes, True, True, True)
    is_copy = counts[kinds] <= max(20, len(split) / 100)
    groups = np.arange(split.store.count)
    groups[split.rows[is_copy]] = split.rows[firsts[kinds[is_copy]]]
    return replace(split, groups=groups)


@dataclass(frozen=True, eq=False)
class KnownRows:
    """The sorted hashes of a run's rows, one for each row."""

    training: np.ndarray
    validation: np.ndarray
    common: np.ndarray
    """Those that new rows can have too, by chance."""
    chance: np.ndarray
    """The share of new rows that do."""

    @classmethod
    def of(cls, data: Dataset) -> "KnownRows":
        def hashes(*splits: Split | None) -> np.ndarray:
            each = [row_hashes(split, data.schema) for split in splits if split]
            return np.sort(np.concatenate([np.zeros(0, np.uint64), *each]))

        training, validation, test = (
            hashes(data.train, data.wild),
            *map(hashes, (data.validation, data.test)),
        )
        seen = np.sort(np.r_[training, validation])
        recurring = test[_count(seen, test) > 0]
        common = seen if rows_coincide(data.train, data.schema) else recurring
        if len(test):
            chance = len(recurring) / len(test)
        else:
            chance = np.sum(_count(common, common) > 1) / len(seen)
        return cls(training, validation, np.unique(common), np.array(chance))

    @classmethod
    def load(cls, path: Path) -> "KnownRows":
        try:
            with np.load(path, allow_pickle=False) as arrays:
                return cls(**arrays)
        except Exception as error:  # NumPy and zipfile each have errors of their own.
            raise InputError(f"{path} is truncated or damaged: {error}") from error

    def save(self, path: Path) -> None:
        with files.atomic_write(path) as draft:
            np.savez(draft, **vars(self))

    def roles(self, split: Split, schema: Schema) -> np.ndarray:
        """`TRAINING`, `VALIDATION` or `NEW`, for each row.

        A common row is known only as often as the run had it, and only if more rows match than
        chance explains, or if all of the run's do.
        """
        hashes = row_hashes(split, schema)
        order = np.argsort(hashes, kind="stable")
        hashes = hashes[order]
        trained, validated = _count(self.training, hashes), _count(self.validation, hashes)
        is_common = _count(self.common, hashes) > 0
        copy = np.where(is_common, np.arange(len(hashes)) - np.searchsorted(hashes, hashes), 0)
        roles = np.select([copy < trained, copy < trained + validated], [TRAINING, VALIDATION], NEW)

        matches, chance = np.count_nonzero(roles != NEW), float(self.chance)
        margin = _STANDARD_ERRORS * math.sqrt(len(hashes) * chance * (1 - chance))
        has_all = matches >= len(self.training) + len(self.validation)
        if not has_all and matches <= len(hashes) * chance + margin:
            roles[is_common] = NEW
        found = np.empty_like(roles)
        found[order] = roles
        return found


def _count(ordered: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    return np.searchsorted(ordered, hashes, "right") - np.searchsorted(ordered, hashes)

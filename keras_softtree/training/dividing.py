"""Dividing the rows into training, validation and test splits, and weighing the classes."""

from dataclasses import replace

import numpy as np

from keras_softtree.data import Dataset, Split
from keras_softtree.data.dataset import held_out_rows
from keras_softtree.data.known_rows import NEW, KnownRows, with_copies_together
from keras_softtree.errors import InputError
from keras_softtree.progress import note
from keras_softtree.settings import Resolved

LAST_SHARE = 0.2


def divide(dataset: Dataset, settings: Resolved) -> Dataset:
    """Hold out the test rows, unless the data has its own, and then the validation rows."""
    if settings.test_fraction:
        rows = with_copies_together(dataset.train, dataset.schema)
        rest, test = rows.hold_out(held_out_rows(settings.test_fraction, len(rows)), settings.seed)
        dataset = replace(dataset, train=rest, test=test or None)
    count = held_out_rows(settings.validation_fraction, len(dataset.train))
    return dataset.for_training(count, settings.seed)


def without_training_rows(dataset: Dataset) -> Dataset:
    """Take out of a second table, which is to be the test, the rows that the first has too."""
    assert dataset.test is not None
    known = KnownRows.of(replace(dataset, test=None))
    test = dataset.test.subset(np.flatnonzero(known.roles(dataset.test, dataset.schema) == NEW))
    if not test:
        raise InputError(f"Every row of `test` is in {dataset.source} too, so it tests nothing.")
    if shared := len(dataset.test) - len(test):
        note(f"Left out {shared:,} test rows that are in {dataset.source} too.")
    return replace(dataset, test=test)


def with_last_rows_as_test(dataset: Dataset) -> Dataset:
    rows = dataset.train
    times = dataset.order.times if dataset.order else np.arange(rows.store.count)
    earlier, last = replace(rows, times=times).hold_out(held_out_rows(LAST_SHARE, len(rows)), 0)
    return replace(dataset, train=replace(earlier, times=rows.times), test=last)


def balanced(data: Dataset) -> Dataset:
    """Weigh the training and validation rows, so that each class counts alike."""

    def weighed(split: Split) -> Split:
        sizes = np.bincount(split.targets)
        return replace(split, weights=len(split) / np.count_nonzero(sizes) / sizes[split.targets])

    validation = weighed(data.validation) if data.validation else None
    return replace(data, train=weighed(data.train), validation=validation)

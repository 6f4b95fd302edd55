"""A table as rows of codes with targets."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from keras_softtree.columns import Column
from keras_softtree.data.cells import Cells
from keras_softtree.data.dataset import Dataset, Split
from keras_softtree.data.labels import encode, find_classes
from keras_softtree.data.schema import Schema
from keras_softtree.data.source import Labels
from keras_softtree.data.store import RowStore
from keras_softtree.data.table_files import open_table
from keras_softtree.errors import InputError, listing
from keras_softtree.progress import note

_MOST_NUMBERED_CLASSES = 30
_IDENTIFIER = re.compile(r"(?i:(.*[ _.])?(id|index|#|unnamed: 0))|.*[a-z](Id|ID)")
_WHOLE_NUMBER = re.compile(r"([+-]?\d+)(?:[.,]0{1,2})?")


def load_table(
    data: Any,
    target: str | None,
    regression: bool | None,
    categorical: Collection[str],
    ignore: Collection[str],
) -> Dataset:
    """Read a table for training. It has every category: see `Dataset.for_training`."""
    table = open_table(data, [*([target] if target else []), *categorical, *ignore])
    if target is None:
        raise InputError(
            f"Name the column to predict with `target`. Those of {table.title} are: "
            f"{listing(table.cells.columns, 30)}."
        )
    (target,), cells = table.find([target], "target column"), Cells(table)
    categorical, left_out = table.find(categorical), [target, *table.find(ignore)]
    names = [name for name in table.cells.columns if name not in left_out]
    if identifiers := [name for name in names if _is_identifier(cells, name)]:
        note(f"Left out, as they only identify rows: {listing(identifiers)}.")
    if not (names := [name for name in names if name not in identifiers]):
        raise InputError(f"{table.title} has no columns to predict '{target}' from.")
    columns, codes = read_columns(cells, names, categorical)

    if regression is None:
        regression = target not in categorical and _is_quantity(cells, target)
        task = "regression" if regression else "classification"
        note(f"Inferred {task} from the values of '{target}'. Set the task to override that.")
    labels, rows = _labels(cells, target, regression)
    where = f"column '{target}' of {table.title}"
    classes = None if regression else find_classes(labels, where)
    schema = Schema((len(columns),), None, classes, len(classes or "1"), columns, target)
    split = Split(RowStore.of(codes), rows, encode(labels, schema, where))
    return Dataset(table.title, schema, split, None, None)


def load_table_rows(data: Any, schema: Schema, labelled: bool) -> Split:
    """Read a table for a model, by the names of its columns. Others are ignored."""
    assert schema.columns is not None
    cells = Cells(open_table(data, [column.name for column in schema.columns]))
    store = RowStore.of(column_codes(cells, schema.columns))
    if not labelled:
        return Split(store, np.arange(store.count), np.empty((store.count, 0)))
    if schema.target is None:
        raise InputError("This model does not know its target column. Name it with `target`.")
    (target,) = cells.table.find([schema.target], "target column")
    labels, rows = _labels(cells, target, not schema.is_classification)
    return Split(store, rows, encode(labels, schema, f"column '{target}' of {cells.table.title}"))


def read_columns(
    cells: Cells, names: Sequence[str], categorical: Collection[str] = ()
) -> tuple[tuple[Column, ...], np.ndarray]:
    """Find out what the columns hold. Returns them, and the codes."""
    columns, codes = [], np.empty((len(cells.table.cells), len(names)), np.float32)
    for index, name in enumerate(names):
        if name not in categorical and cells.holds_numbers(name):
            columns.append(Column(name))
            codes[:, index] = cells.numbers(name, ", or name it in `categorical` or `ignore`")
        else:
            numbers, texts = cells.categories(name)
            columns.append(Column(name, tuple(texts)))
            codes[:, index] = np.where(numbers < 0, np.nan, numbers)
    return tuple(columns), codes


def column_codes(cells: Cells, columns: Sequence[Column]) -> np.ndarray:
    """`(rows, columns)`: the codes of a model's columns."""
    codes = np.empty((len(cells.table.cells), len(columns)), np.float32)
    names = cells.table.find([column.name for column in columns])
    for index, (name, column) in enumerate(zip(names, columns, strict=True)):
        if column.categories is None:
            codes[:, index] = cells.numbers(name)
        else:
            numbers, texts = cells.categories(name)
            codes[:, index] = column.codes([*texts, ""])[numbers]
    return codes


def _is_identifier(cells: Cells, name: str) -> bool:
    """In a file sorted by its target, a row number would give the answer away."""
    return bool(_IDENTIFIER.fullmatch(name)) and _all_differ(*cells.categories(name))


def _all_differ(numbers: np.ndarray, texts: list[str]) -> bool:
    return len(texts) == len(numbers) and not any(re.fullmatch(r"-?\d*[.,]\d+", t) for t in texts)


def _is_quantity(cells: Cells, name: str) -> bool:
    """Numbers are classes if there are two, or a few whole ones that count from -1, 0 or 1."""
    if not cells.holds_numbers(name):
        return False
    values = cells.numbers(name, ", or use `task='classification'`")
    present = np.unique(values[~np.isnan(values)])
    if len(present) <= 2:
        return False
    counted = present[0] in (-1, 0, 1) and (np.diff(present) == 1).all()
    return not (counted and len(present) <= _MOST_NUMBERED_CLASSES)


def _labels(cells: Cells, name: str, regression: bool) -> tuple[Labels, np.ndarray]:
    """The labels that there are, and their rows."""
    if regression:
        values = cells.numbers(name)
        rows = np.flatnonzero(~np.isnan(values))
        labels = Labels(values[rows])
    else:
        numbers, texts = cells.categories(name)
        texts = [m[1] if (m := _WHOLE_NUMBER.fullmatch(text)) else text for text in texts]
        numbered = all(map(_WHOLE_NUMBER.fullmatch, texts))
        names = sorted(dict.fromkeys(texts), key=int if numbered else None)
        order = {text: number for number, text in enumerate(names)}
        rows = np.flatnonzero(numbers >= 0)
        labels = Labels(np.array([order[text] for text in texts], int)[numbers[rows]], names, False)
    if not len(rows):
        raise InputError(f"The target column '{name}' of {cells.table.title} is empty.")
    if unlabelled := len(cells.table.cells) - len(rows):
        note(f"Left out {unlabelled:,} rows that have no '{name}'.")
    return labels, rows

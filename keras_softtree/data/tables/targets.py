"""The column to predict."""

import re
from dataclasses import replace

import numpy as np

from keras_softtree import spelling
from keras_softtree.columns import UNKNOWN, Column, respelled
from keras_softtree.data.source import Labels
from keras_softtree.data.tables import categories, reading, signs
from keras_softtree.data.tables.cells import text_of
from keras_softtree.data.tables.reading import Hints
from keras_softtree.data.tables.table import Table
from keras_softtree.errors import InputError, listing
from keras_softtree.progress import note

_MOST_NUMBERED_CLASSES = 30
_WHOLE_NUMBER = re.compile(r"[+-]?\d+")


def decide_target(
    table: Table, name: str, regression: bool | None, hints: Hints, inputs: list[Column]
) -> tuple[Column, np.ndarray]:
    """The target's reading and values. For classes, its categories are the classes in order."""
    is_categorical = name in table.find(hints.categorical)
    if regression or (regression is None and not is_categorical):
        told = replace(hints, categorical=(), numeric=[name] * bool(regression))
        if told.decimal is None and len(marks := {c.decimal for c in inputs if c.is_number}) == 1:
            told = replace(told, decimal="," if marks == {","} else None)
        if reading.kind_of(table, name, told).categories is None:
            (((column, *_), values),) = reading.decide(table, [name], told)
            column, values = _without_code(column, values, inputs)
            if regression or (column.is_number and _is_quantity(values)):
                _note_inferred(regression, "regression", name)
                return column, values
    _note_inferred(regression, "classification", name)
    return find_classes(table, reading.blank_column(name, hints), is_categorical)


def _note_inferred(asked: bool | None, task: str, name: str) -> None:
    if asked is None:
        note(f"Inferred {task} from the values of '{name}'. Set the task to override that.")


def _without_code(
    column: Column, values: np.ndarray, inputs: list[Column]
) -> tuple[Column, np.ndarray]:
    """A target of -100 may be a real loss. It is a gap only if other columns have that code too."""
    if not column.is_number or not (code := signs.missing_code(values)):
        return column, values
    if not any(code in other.missing for other in inputs):
        note(f"If {code} in '{column.name}' stands for a missing value, name it with --missing.")
        return column, values
    values = np.where(values == float(code), np.nan, values)
    return replace(column, missing=(*column.missing, code)), values


def _is_quantity(values: np.ndarray) -> bool:
    """Numbers are classes if there are two, or a few whole ones that count from -1, 0 or 1."""
    if np.count_nonzero(~np.isnan(np.unique(values[:200]))) > _MOST_NUMBERED_CLASSES:
        return True
    present = np.unique(values[~np.isnan(values)])
    if len(present) <= 2:
        return False
    counted = present[0] in (-1, 0, 1) and (np.diff(present) == 1).all()
    return not (counted and len(present) <= _MOST_NUMBERED_CLASSES)


def find_classes(table: Table, blank: Column, keep_na: bool = False) -> tuple[Column, np.ndarray]:
    """NA is a class among codes such as EU, and among words if it is about as common."""
    column, values = categories.find_categories(table, blank, na_is_category=True)
    names = column.categories or ()
    if "NA" in names and not keep_na:
        is_rare = np.mean(values == names.index("NA")) < 0.5 / len(names)
        if is_rare or all(_WHOLE_NUMBER.fullmatch(name) for name in names if name != "NA"):
            column, values = categories.find_categories(table, blank)
    if "NA" in (column.categories or ()):
        note(f"NA is a class of '{column.name}'. If it means no label, name it with --missing.")
    texts = [respelled(text, spelling.SAME_CATEGORY) for text in column.categories or ()]
    ordered = sorted(set(texts), key=int if all(map(_WHOLE_NUMBER.fullmatch, texts)) else None)
    order = {text: number for number, text in enumerate(ordered)}
    if texts != ordered:
        numbers = np.array([*map(order.get, texts), np.nan])
        values = numbers.take(np.fmax(values, -1).astype(int))
    return replace(column, categories=tuple(ordered)), values


def labels_of(table: Table, column: Column, values: np.ndarray) -> tuple[Labels, np.ndarray]:
    """The labels that there are, and their rows."""
    rows = np.flatnonzero(~np.isnan(values))
    if not len(rows):
        raise InputError(f"The target column '{column.name}' of {table.title} is empty.")
    if unlabelled := len(values) - len(rows):
        note(f"Left out {unlabelled:,} rows that have no '{column.name}'.")
    if column.categories is None:
        return Labels(values[rows]), rows
    if len(unknown := np.flatnonzero(values == UNKNOWN)):
        (name,) = table.find([column.name])
        labels = text_of(table.cells[name].iloc[unknown]).unique().to_pylist()
        raise InputError(
            f"There are labels outside the classes in column '{name}' of {table.title}: "
            f"{listing(labels)}. The classes are: {listing(column.categories)}."
        )
    return Labels(values[rows].astype(int), column.categories, False), rows

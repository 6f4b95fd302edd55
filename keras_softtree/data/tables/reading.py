"""Deciding how each column is read, once, and reading any later table in that way."""

from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow

from keras_softtree.columns import Column, encode_all, sources
from keras_softtree.data.tables import categories, dates, numbers, signs
from keras_softtree.data.tables.cells import UnreadableCellsError, sample_of, text_of
from keras_softtree.data.tables.numbers import DecimalMarks
from keras_softtree.data.tables.table import Table
from keras_softtree.names import folded
from keras_softtree.origins import origin_of
from keras_softtree.spelling import MISSING_VALUES

_ADVICE = ", or name it in `missing`, or the column in `categorical` or `ignore`"
_CELLS_FOR_THREADS = 3_000_000
_MORE_ROWS = 50


@dataclass(frozen=True)
class Hints:
    """What the user has said about the columns. `Settings` describes each."""

    categorical: Collection[str] = ()
    numeric: Collection[str] = ()
    missing: Collection[str] = ()
    date_order: str | None = None
    decimal: str | None = None


class Read(NamedTuple):
    """A column of the training table."""

    parts: list[Column]
    values: np.ndarray


def decide(table: Table, names: Sequence[str], hints: Hints) -> list[Read]:
    """Find out what these columns hold, and read them. Categories are all that occur."""
    hints = replace(
        hints, categorical=table.find(hints.categorical), numeric=table.find(hints.numeric)
    )
    columns = [kind_of(table, name, hints) for name in names]
    undecided = [replace(column, decimal=None) for column in columns if column.is_number]
    marks = DecimalMarks(table, undecided, table.delimiter)
    orders = {column.day_first for column in columns} - {None}

    def completed(column: Column) -> Column:
        """What a column does not show, the others may."""
        if column.is_date and column.day_first is None and len(orders) == 1:
            return replace(column, day_first=next(iter(orders)))
        if column.is_number:
            return replace(column, decimal=hints.decimal or marks.for_training(column))
        return column

    def read(column: Column) -> Read:
        try:
            return _first_reading(table, column, marks)
        except UnreadableCellsError as error:  # The sample may have lacked these cells.
            again = completed(kind_of(table, column.name, hints, error.rows[:_MORE_ROWS]))
            if again.categories is not None:
                raise
            return _first_reading(table, again, marks)

    return _for_each(table, read, list(map(completed, columns)))


def read_values(table: Table, columns: Sequence[Column], delimiter: str | None) -> list[np.ndarray]:
    """The values of a model's columns. `delimiter` is that of its training table."""
    firsts = [first for first, _ in sources(columns)]
    names = table.find([column.name for column in firsts])
    own = [c if c.name == n else replace(c, name=n) for c, n in zip(firsts, names, strict=True)]
    marks = DecimalMarks(table, [column for column in own if column.is_number], delimiter)

    def read(column: Column) -> np.ndarray:
        if column.categories is not None:
            return categories.read_categories(table, column)
        if column.is_date:
            return dates.read_dates(table, column)[0]
        return numbers.read_numbers(table, column, marks)[0]

    return _for_each(table, read, own)


def read_codes(table: Table, columns: Sequence[Column], delimiter: str | None) -> np.ndarray:
    return encode_all(columns, read_values(table, columns, delimiter))


def blank_column(name: str, hints: Hints) -> Column:
    """A column with what the user has said, before its cells are seen."""
    pairs = (word.rpartition("=") for word in hints.missing)
    words = [word.strip().lower() for of, _, word in pairs if not of or folded(of) == folded(name)]
    day_first = None if hints.date_order is None else hints.date_order == "day-first"
    return Column(name, missing=tuple(words), day_first=day_first)


def kind_of(table: Table, name: str, hints: Hints, more: Any = ()) -> Column:
    """A number, a date or a category, by a sample of the cells."""
    cells, column = table.cells[name], blank_column(name, hints)
    as_categories, insist = replace(column, categories=(), day_first=None), name in hints.numeric
    typed_so = isinstance(cells.dtype, pd.CategoricalDtype) or cells.dtype.kind == "b"
    if name in hints.categorical or (typed_so and not insist):
        return as_categories
    if cells.dtype.kind == "M":
        return replace(column, part="trend")
    if numbers.is_typed(cells) and not dates.may_be_compact(cells):
        return replace(column, day_first=None)
    text = text_of(sample_of(cells, more), numbers=True)
    if not insist and _are_words(text.unique().to_pylist(), column):
        return as_categories
    as_dates = None if insist else dates.find_dates(column, text)
    found = as_dates or numbers.find_numbers(replace(column, day_first=None), text, insist)
    return found or as_categories


def _are_words(distinct: list[str], column: Column) -> bool:
    """A quick look, which spares most columns of text the search for dates and numbers."""
    words = {text.lower() for text in distinct}.difference(MISSING_VALUES, column.missing)
    return bool(words) and not any(map(str.isdigit, "".join(words)))


def _first_reading(table: Table, column: Column, marks: DecimalMarks) -> Read:
    if column.categories is not None:
        column, values = categories.find_categories(table, column)
        return Read([column], values)
    if column.is_date:
        values, column = dates.read_dates(table, column, _ADVICE)
        return Read(dates.with_parts(column, values), values)
    numbers.check_unit(table, column)
    values, mark = numbers.read_numbers(table, column, marks, _ADVICE)
    mark = mark or (None if table.delimiter == ";" else ".")
    return Read([replace(column, decimal=mark)], values)


def as_input(read: Read, hints: Hints) -> Read:
    """A column of numbers without its code for "missing", and with any origin that it needs."""
    (column, *_), values = read
    if not column.is_number:
        return read
    insisted = folded(column.name) in map(folded, hints.numeric)
    if not insisted and (code := signs.missing_code(values)):
        column = replace(column, missing=(*column.missing, code))
        values = np.where(values == float(code), np.nan, values)
    return Read([replace(column, origin=origin_of(values))], values)


def _for_each(table: Table, read: Callable[[Column], Any], columns: Iterable[Column]) -> list[Any]:
    if table.cells.size < _CELLS_FOR_THREADS:
        return list(map(read, columns))
    with ThreadPoolExecutor(min(8, pyarrow.cpu_count())) as pool:
        return list(pool.map(read, columns))

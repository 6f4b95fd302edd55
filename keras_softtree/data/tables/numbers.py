"""Columns of numbers, which may have a unit, either decimal mark, and words for "missing"."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from keras_softtree import spelling
from keras_softtree.columns import Column
from keras_softtree.data.tables import cells as arrow
from keras_softtree.data.tables.cells import STRINGS, UnreadableCellsError, among, as_array, fits
from keras_softtree.data.tables.table import Table
from keras_softtree.errors import InputError
from keras_softtree.spelling import SPACES, THOUSANDS, number_pattern

_LARGEST = 1e30
_FEW_VALUES = 10
_MOST_WORDS = 3
_STRAY_SHARE = 0.1
_USUAL_MARKS: dict[str | None, str] = {",": ".", ";": ","}

_ANY_NUMBER = "|".join([*map(number_pattern, THOUSANDS), "[+-]?inf(?:inity)?"])
_PREFIX = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR|SEK|NOK|DKK|PLN|BRL"
_SUFFIX = r"[\pL\p{Sc}%‰°][\pL\p{Sc}°²³/ ]{0,11}\.?"
_AMOUNT = (
    rf"^[-+(\x{{2212}}]?(?P<prefix>{_PREFIX})?[-+(\x{{2212}}{SPACES}]*"
    rf"[.,]?\d[\d.,'\x{{2019}}{SPACES}]*(?:[eE][+-]?\d+)?\)?[{SPACES}]*(?P<suffix>{_SUFFIX})?[-)]?$"
)


def is_typed(cells: pd.Series) -> bool:
    """Whether the cells are numbers already, and not text."""
    return cells.dtype.kind in "iufm"


def find_numbers(column: Column, text: pa.Array, insist: bool) -> Column | None:
    """The column with its unit and its word for "missing", if these cells are meant as numbers.

    Stray words do not make them text. They are refused when the column is read.
    """
    text = text.filter(~among(pc.utf8_lower(text), (*spelling.MISSING_VALUES, *column.missing)))
    if fits(text, _ANY_NUMBER).all():
        return column
    if not (insist or fits(text, r"[^a-z\d]*\d.*").any()):  # The next takes longer.
        return None
    amounts = pc.extract_regex(text, _AMOUNT).drop_null()
    units = Counter(found["prefix"] or found["suffix"].strip() for found in amounts.to_pylist())
    unit = max(filter(None, units), key=units.__getitem__, default="")
    # "$3" and "4" are alike, where "10k" and "500", or "15%" and "0.2", are not.
    if units[unit] < units[""] and not _is_money(unit):
        unit = ""
    lowered = pc.utf8_lower(text)
    numeric = fits(spelling.bare_numbers(STRINGS, lowered, unit), _ANY_NUMBER)
    numeric &= ~among(lowered, ("true", "false"))
    if numeric.all() and not _lacking_unit(lowered, unit).any():
        return replace(column, unit=unit)

    if 1 < len(units) <= _MOST_WORDS:  # Several units are a fault to name, and no text.
        numeric |= fits(text, _AMOUNT)
    words = Counter(lowered.filter(~numeric).to_pylist())
    # With few values, as in "1", "2", "3+", the words are categories like the rest.
    varied = len(lowered.filter(numeric).unique()) > _FEW_VALUES
    insist |= bool(numeric.all()) and all(each in ("", "%") or _is_money(each) for each in units)
    if not (
        insist or (varied and (len(words) <= _MOST_WORDS or (~numeric).mean() <= _STRAY_SHARE))
    ):
        return None
    (word, count), *others = words.most_common() or [("", 0)]
    if varied and count > 1 and not others and not re.search(r"\d", word):
        column = replace(column, missing=(*column.missing, word))
    return replace(column, unit=unit)


def check_unit(table: Table, column: Column) -> None:
    """Refuse a training column in which only some cells have the unit."""
    if column.unit and not _is_money(column.unit):
        places, distinct = arrow.distinct_text(table.cells[column.name])
        lacking = _lacking_unit(distinct, column.unit) & ~among(distinct, column.missing)
        if lacking.any():
            problem = f"lacks the unit '{column.unit}' that other cells have. Correct the cell."
            raise UnreadableCellsError(table, column.name, np.flatnonzero(lacking[places]), problem)


def _lacking_unit(lowered: pa.Array, unit: str) -> np.ndarray:
    if not unit or _is_money(unit):
        return np.zeros(len(lowered), bool)
    return fits(lowered, _ANY_NUMBER) & ~fits(lowered, "[0.,]+")


@cache
def _is_money(unit: str) -> bool:
    return bool(fits(pa.array([unit]), _PREFIX)[0])


class DecimalMarks:
    """What a table says about cells such as 1,234, which can be read either way."""

    def __init__(self, table: Table, columns: list[Column], delimiter: str | None) -> None:
        """`delimiter` is that of the table that the columns were decided on."""
        self._table, self._usual = table, _USUAL_MARKS.get(table.delimiter)
        self._columns, self._is_alike = columns, table.delimiter in (None, delimiter)
        self._shown: dict[str, set[str]] = {}

    def for_training(self, column: Column) -> str | None:
        """The mark to store: the column's own, or else that of the others, if they show one."""
        if is_typed(self._table.cells[column.name]):
            return "."
        own = self._marks(column)
        if len(own) != 1 and len(own := self._table_marks()) != 1:
            return None
        return next(iter(own))

    def trusts(self, column: Column) -> bool:
        """Whether the stored mark holds. A new delimiter shows that another program wrote this."""
        return bool(column.decimal) and (self._is_alike or self._usual == column.decimal)

    def have_turned_to_commas(self, column: Column) -> bool:
        """Whether columns that are stored with decimal points, like this one, now have commas."""
        return column.decimal == "." and self._has_new_commas

    @cached_property
    def _has_new_commas(self) -> bool:
        stored = (column for column in self._columns if column.decimal == ".")
        texts = (column for column in stored if not is_typed(self._table.cells[column.name]))
        return any("," in self._marks(column) for column in texts)

    def for_reading(self, column: Column, bare: pa.Array, doubtful: np.ndarray) -> str | None:
        """The mark by which to read the `doubtful` cells of `bare`, or None if that is unclear.

        Where the stored mark holds, other cells never change a reading. They can only refuse it.
        """
        own = _marks_shown(bare)
        if self.trusts(column):
            if not own and self.have_turned_to_commas(column):
                return None
            return column.decimal if own <= {column.decimal} else None
        if shown := own or self._table_marks():
            return next(iter(shown)) if len(shown) == 1 else None
        usual = self._usual or "."
        if not fits(bare.filter(doubtful), f".*[{THOUSANDS[usual]}].*").any():
            return usual
        # Decimals would not all have three digits, beside whole numbers, over many rows.
        many = doubtful.sum() >= _FEW_VALUES and (usual == "." or fits(bare, r"-?\d+").any())
        return usual if many or _is_money(column.unit) else None

    def _table_marks(self) -> set[str]:
        return {mark for column in self._columns for mark in self._marks(column)}

    def _marks(self, column: Column) -> set[str]:
        if column.name not in self._shown:
            cells = self._table.cells[column.name]
            text = arrow.text_of(arrow.sample_of(cells)).unique()
            is_written = self._table.delimiter or not is_typed(cells)
            self._shown[column.name] = (
                _marks_shown(_bare(text, column.unit)) if is_written else set()
            )
        return self._shown[column.name]


def _marks_shown(bare: pa.Array) -> set[str]:
    point, comma = (fits(bare, number_pattern(mark)) for mark in ".,")
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def _bare(text: pa.Array, unit: str) -> pa.Array:
    if fits(text, _ANY_NUMBER).all():
        return text
    return spelling.bare_numbers(STRINGS, pc.utf8_lower(text), unit)


def read_numbers(
    table: Table, column: Column, marks: DecimalMarks, advice: str = ""
) -> tuple[np.ndarray, str | None]:
    """The column's values, and the decimal mark that they were read by."""
    cells, mark = table.cells[column.name], column.decimal
    if cells.dtype.kind == "m":
        values = cells.dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
    elif is_typed(cells):
        is_arrow = isinstance(cells.dtype, pd.ArrowDtype)  # pandas is slower at filling its gaps.
        typed = as_array(pa.array(cells)) if is_arrow else cells.to_numpy(float, na_value=np.nan)
        values = typed.astype(np.float64, copy=False)
    else:
        values, mark = _from_text(table, column, marks, advice)
    if column.missing_numbers:
        values = np.where(np.isin(values, column.missing_numbers), np.nan, values)
    if np.fmax.reduce(values) > _LARGEST or np.fmin.reduce(values) < -_LARGEST:
        place = table.place(int((np.abs(values) > _LARGEST).argmax()), column.name)
        raise InputError(f"The number in {place} is infinite, or past 1e30.")
    return values, mark


def _from_text(
    table: Table, column: Column, marks: DecimalMarks, advice: str
) -> tuple[np.ndarray, str | None]:
    """Cells in the column's usual form are read at once. The rest go by `spelling`."""
    text, mark = arrow.raw_text(table.cells[column.name], numbers=True), column.decimal
    values, rows = np.full(len(text), np.nan), np.arange(len(text))
    if mark and marks.trusts(column) and not marks.have_turned_to_commas(column):
        if not column.unit and (mark == "." or not pc.any(pc.match_substring(text, ".")).as_py()):
            with suppress(pa.ArrowInvalid):
                plain = text if mark == "." else pc.replace_substring(text, mark, ".")
                return as_array(arrow.cast_filled(plain, pa.float64())), mark
        text = pc.utf8_trim_whitespace(text)
        values, usual = _read_usual(text, mark, column.unit)
        if not len(rows := np.flatnonzero(~usual)):
            return values, mark

    places, distinct = arrow.factorized(pc.utf8_lower(pc.utf8_trim_whitespace(text.take(rows))))
    missing = among(distinct, (*spelling.MISSING_VALUES, *column.missing))
    bare = spelling.bare_numbers(STRINGS, distinct, column.unit)
    if (wrong := ~fits(bare, _ANY_NUMBER) & ~missing).any():
        kind = f"a number in {column.unit}" if column.unit else "a plain number"
        problem = f"is not {kind}, and the column holds numbers. Correct or empty the cell{advice}."
        raise UnreadableCellsError(table, column.name, rows[wrong[places]], problem)
    if len(rows) < len(text) and _marks_shown(bare) - {mark}:  # The usual cells are in doubt too.
        rows, bare = np.arange(len(text)), _bare(text, column.unit)
        places, missing = rows, ~fits(bare, _ANY_NUMBER)
    doubtful = fits(bare, spelling.EITHER_STYLE)
    if doubtful.any() and (mark := marks.for_reading(column, bare, doubtful)) is None:
        problem = (
            "may have a decimal mark or a thousands separator. Save the table with commas between "
            "cells, decimal points, and no thousands separators"
            f"{', or give `decimal`' if advice else ''}."
        )
        raise UnreadableCellsError(table, column.name, rows[doubtful[places]], problem)
    plain = spelling.plain_numbers(STRINGS, bare, mark or ".")
    values[rows] = _as_floats(plain, ~missing)[places]
    return values, mark


def _read_usual(text: Any, mark: str, unit: str) -> tuple[np.ndarray, np.ndarray]:
    """The values of cells that need only some characters removed, and which those are."""
    sign = f"(?:{re.escape(unit)})?" if _is_money(unit) else ""
    usual = fits(text, f"-?{sign}{spelling.unsigned_pattern(mark, '')} ?(?:{re.escape(unit)})?")
    for old, new in ((unit, ""), (" ", ""), (THOUSANDS[mark], ""), (mark, ".")):
        text = pc.replace_substring(text, old, new) if old not in ("", new) else text
    return _as_floats(text, usual), usual


def _as_floats(text: pa.Array, present: np.ndarray) -> np.ndarray:
    if not present.all():
        text = pc.if_else(present, text, None)
    return np.array(as_array(text.cast(pa.float64())))

"""What a table's cells mean: numbers, in either decimal style, or text."""

import re
import unicodedata
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from keras_softtree.columns import MISSING_NUMBERS, MISSING_TEXT
from keras_softtree.data.table_files import Table
from keras_softtree.errors import InputError

_GROUPS = {".": ",", ",": "."}
_SPACES = " \xa0\u202f'\u2019"


def _number_pattern(mark: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{_GROUPS[mark]}{_SPACES}]\d{{3}})+)"
    return rf"[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"


_NUMBERS = {mark: _number_pattern(mark) for mark in _GROUPS}
# Amounts as a spreadsheet shows them. They are refused, where text would become categories.
_FORMATTED = rf"[-+($€£¥ ]*\d[\d.,{_SPACES}]*[%$€£¥) ]*-?|(?i:[+-]?inf(?:inity)?)"
_DATE = r"\d{1,4}\.\d{1,2}\.\d{1,4}"
_STRAY_TEXT_SHARE = 0.1
_LONGEST_CODE = 2
_WITH_UNIT = r"^[+-]?\d[\d.,]* ?([^\d.,]{1,6})$"


class Cells:
    """Reads the columns of one table."""

    def __init__(self, table: Table) -> None:
        self.table = table

    def holds_numbers(self, name: str) -> bool:
        """Whether a column is meant as numbers. A few stray words do not make it text."""
        column = self.table.cells[name]
        if isinstance(column.dtype, pd.CategoricalDtype) or pd.api.types.is_bool_dtype(column):
            return False
        if pd.api.types.is_numeric_dtype(column):
            return True
        cells = self._filled(name)
        pattern = "|".join([*_NUMBERS.values(), _FORMATTED])
        numeric = cells.str.fullmatch(f"(?:{pattern})") & ~cells.str.fullmatch(_DATE)
        if numeric.all():
            return True
        units = cells.head(1000).drop_duplicates().str.extract(_WITH_UNIT, expand=False)
        if len(units) > 10 and units.notna().all() and units.nunique() == 1:
            return True
        # With few values, as in "1", "2", "3+", the words are categories like the rest.
        return bool((~numeric).mean() <= _STRAY_TEXT_SHARE and cells[numeric].nunique() > 10)

    def numbers(self, name: str, advice: str = "") -> np.ndarray:
        """A column as float64, with NaN where a cell is missing."""
        column = self.table.cells[name]
        if not pd.api.types.is_numeric_dtype(column):
            cells = self._filled(name)
            mark = self._decimal_mark(name, cells, advice)
            plain = cells.str.replace(f"[{_GROUPS[mark]}{_SPACES}]", "", regex=True)
            column = plain.str.replace(",", ".").astype("Float64").reindex(column.index)
        values = column.to_numpy(np.float64, na_value=np.nan)
        if (too_large := np.abs(values) > 1e30).any():
            place = self.table.place(column.index[too_large.argmax()], name)
            raise InputError(f"The number in {place} is infinite, or past 1e30.")
        return np.asarray(values)

    def categories(self, name: str) -> tuple[np.ndarray, list[str]]:
        """Each cell's place among a column's distinct texts, or -1 if it is missing, and those.

        Words that differ only in letter case are one, in their commonest spelling. Short codes
        such as the genotypes Aa and aa are not.
        """
        cells = self._text(name)
        codes, spellings = pd.factorize(cells.mask(cells.str.lower().isin(MISSING_TEXT)))
        texts = [unicodedata.normalize("NFC", text) for text in spellings.tolist()]
        keys = [text.lower() if len(text) > _LONGEST_CODE else text for text in texts]
        groups, distinct = pd.factorize(np.array(keys, object))
        rarest_first = np.argsort(np.bincount(codes[codes >= 0]), kind="stable")
        usual = {keys[index]: texts[index] for index in rarest_first}
        return np.append(groups, -1)[codes], [usual[key] for key in distinct]

    def _text(self, name: str) -> pd.Series:
        column = self.table.cells[name]
        if not isinstance(column.dtype, pd.StringDtype):
            column = column.astype(object).map(_as_text, na_action="ignore")
        return column.astype("string[pyarrow]").fillna("").str.strip()

    def _filled(self, name: str) -> pd.Series:
        cells = self._text(name).str.replace("\u2212", "-")
        return cells[~cells.str.lower().isin(MISSING_NUMBERS)]

    def _decimal_mark(self, name: str, cells: pd.Series, advice: str) -> str:
        fits = {mark: cells.str.fullmatch(pattern) for mark, pattern in _NUMBERS.items()}
        marks = [mark for mark, fit in fits.items() if fit.all()]
        if not marks:
            index = max(fits.values(), key=lambda fit: fit.sum()).idxmin()
            raise InputError(
                f"{cells[index][:40]!r} in {self.table.place(index, name)} is not a plain number, "
                f"and the column holds numbers. Correct or empty the cell{advice}."
            )
        marked = cells[cells.str.contains("[.,]")]
        if len(marks) == 1 or marked.empty:
            return marks[0]
        # Cells such as 1,234 can be read either way. Other columns may tell, or the separator.
        if len(self._marks_in_use) == 1:
            return next(iter(self._marks_in_use))
        usual = "," if self.table.separator == ";" else "."
        if not marked.str.contains(re.escape(_GROUPS[usual])).any():
            return usual
        raise InputError(
            f"{marked.iloc[0]!r} in {self.table.place(marked.index[0], name)} may have a decimal "
            "mark or a thousands separator. Save the table with commas between cells, decimal "
            "points, and no thousands separators."
        )

    @cached_property
    def _marks_in_use(self) -> set[str]:
        """The decimal marks of those columns that can be read in one way only."""
        found = set()
        for name, column in self.table.cells.items():
            if not pd.api.types.is_numeric_dtype(column):
                cells = self._filled(name)
                marks = {m for m, pattern in _NUMBERS.items() if cells.str.fullmatch(pattern).all()}
                found |= marks if len(marks) == 1 else set()
        return found


def _as_text(value: Any) -> str:
    """A whole number is the same category in a column of integers, and in one of floats."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if is_whole else value)

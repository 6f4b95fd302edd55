"""A column's cells as PyArrow text, and the operations that `spelling` needs on that."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from keras_softtree.data.tables.table import Table
from keras_softtree.errors import InputError
from keras_softtree.spelling import EITHER_STYLE

_TEXT = pa.large_string()
ENCODED_TEXT = pa.dictionary(pa.int32(), _TEXT)
_STRETCHES, _STRETCH_ROWS = 16, 64


class ArrowStrings:
    def replace(self, text: Any, pattern: str, replacement: str) -> Any:
        return pc.replace_substring_regex(text, pattern, replacement)

    def matches(self, text: Any, pattern: str) -> Any:
        return pc.match_substring_regex(text, f"^(?:{pattern})$")

    def where(self, condition: Any, yes: Any, no: Any) -> Any:
        return pc.if_else(condition, yes, no)

    def each_distinct(self, text: Any, function: Callable[[Any], Any]) -> Any:
        places, distinct = factorized(text)
        return function(distinct).take(places)


STRINGS = ArrowStrings()


class UnreadableCellsError(InputError):
    """Some cells do not fit their column's reading. The message names the first."""

    def __init__(self, table: Table, name: str, rows: np.ndarray, problem: str) -> None:
        cell = text_of(table.cells[name].iloc[rows[:1]])[0].as_py()
        super().__init__(f"{cell[:40]!r} in {table.place(rows[0], name)} {problem}")
        self.rows = rows


def text_of(cells: pd.Series, numbers: bool = False) -> pa.Array:
    """With no spaces around them, and empty where missing.

    With `numbers`, cells that are numbers already are written so that they cannot be misread.
    """
    return pc.utf8_trim_whitespace(raw_text(cells, numbers).combine_chunks())


def raw_text(cells: pd.Series, numbers: bool = False) -> pa.ChunkedArray:
    """As `text_of`, but with the spaces."""
    if _is_encoded(cells):
        text = cells.array.__arrow_array__().cast(_TEXT)
    elif cells.dtype != "category" and pd.api.types.infer_dtype(cells) == "string":
        text = pa.array(cells, _TEXT, from_pandas=True)
    else:
        places, distinct = pd.factorize(cells) if cells.dtype != object else _by_type(cells)
        texts = [_as_text(value, numbers) for value in distinct.astype(object)]
        text = pa.array([*texts, ""], _TEXT).take(places % (len(texts) + 1))
    text = text if isinstance(text, pa.ChunkedArray) else pa.chunked_array([text])
    return text.fill_null("") if text.null_count else text


def distinct_text(cells: pd.Series) -> tuple[np.ndarray, pa.Array]:
    """`factorized(text_of(cells))`, except that texts which differ only in spaces come twice."""
    places, distinct = factorized(pa.array(cells) if _is_encoded(cells) else raw_text(cells))
    if _is_encoded(cells) and not np.bincount(places, minlength=len(distinct)).all():
        places, distinct = factorized(raw_text(cells))  # Some rows have been left out.
    return places, pc.utf8_trim_whitespace(distinct)


def is_blank(cells: pd.Series) -> np.ndarray:
    return cells.isna().to_numpy() if cells.dtype.kind in "iufmM" else among(text_of(cells), [""])


def sample_of(cells: pd.Series, more: Any = ()) -> pd.Series:
    """Short stretches of rows from all over a column, and any `more`."""
    if len(cells) <= _STRETCHES * _STRETCH_ROWS:
        return cells
    starts = np.linspace(0, len(cells) - _STRETCH_ROWS, _STRETCHES, dtype=int).tolist()
    if isinstance(cells.dtype, pd.ArrowDtype) and not len(more):  # `iloc` would copy it whole.
        whole = cells.array.__arrow_array__()
        stretches = [part for start in starts for part in whole.slice(start, _STRETCH_ROWS).chunks]
        return pd.Series(pd.arrays.ArrowExtensionArray(pa.concat_arrays(stretches)))
    return cells.iloc[np.union1d(np.add.outer(starts, range(_STRETCH_ROWS)), np.array(more, int))]


def _is_encoded(cells: pd.Series) -> bool:
    """Whether the reader has given text as places in a list of the distinct cells."""
    return getattr(cells.dtype, "pyarrow_dtype", None) == ENCODED_TEXT


def _by_type(cells: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Objects are not factorized: True equals 1, and a list has no hash."""
    return np.where(cells.isna(), -1, np.arange(len(cells))), cells


def _as_text(value: Any, numbers: bool) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating):
        is_whole = float(value).is_integer()
        return str(int(value)) if is_whole else number_text(value) if numbers else str(value)
    return str(value)


def number_text(value: Any) -> str:
    """
    >>> number_text(1.5), number_text(1.125)
    ('1.5', '1.1250')
    """
    return f"{value}0" if re.fullmatch(EITHER_STYLE, str(value)) else str(value)


def factorized(text: Any) -> tuple[np.ndarray, pa.Array]:
    """Each cell's place among the distinct ones, and those, in the order of their first rows."""
    encoded = pc.dictionary_encode(text)
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    return encoded.indices.to_numpy(), encoded.dictionary


def cast_filled(text: Any, kind: pa.DataType) -> Any:
    """Cast the cells that are not empty, or raise `ArrowInvalid`."""
    for part in (text[:100], text):  # Each cell that fails takes time, so a few go first.
        empty = pc.equal(part, "")
        values = (pc.if_else(empty, None, part) if pc.any(empty).as_py() else part).cast(kind)
    return values


def fits(text: pa.Array, pattern: str) -> np.ndarray:
    return as_array(STRINGS.matches(text, pattern))


def among(text: pa.Array, words: Any) -> np.ndarray:
    return as_array(pc.is_in(text, pa.array(list(words), text.type)))


def as_array(values: pa.Array) -> np.ndarray:
    """A null number becomes NaN."""
    return np.asarray(values)

"""Opening a table. Each kind of file has a reader, and a row in `_READERS`."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow

from keras_softtree.data.source import table_kind
from keras_softtree.data.tables import delimited, parquet, workbooks
from keras_softtree.data.tables.cells import is_blank
from keras_softtree.data.tables.table import Table, Wanted
from keras_softtree.errors import InputError, listing
from keras_softtree.progress import note
from keras_softtree.spelling import MISSING_VALUES

_READERS = {"text": delimited.read, "parquet": parquet.read, "workbook": workbooks.read}
_DAMAGE = (pyarrow.ArrowException, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError)
_TOTALS = ("total", "totals", "grand total", "sum")
_UNIT = re.compile(r"[(\[].*[)\]]|\D{1,7}[23]?|.*/.*")
_NUMBER = re.compile(r"\W*\d[\d\W]*")


def open_table(data: Any, wanted: Wanted) -> Table:
    """Read a table, without any row of units or of totals. Rows of empty cells stay."""
    if isinstance(data, pd.DataFrame):
        return _named(Table("the table", data.reset_index(drop=True)))
    path = Path(data).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file or folder '{data}'.")
    kind = table_kind(path) or "text"
    try:
        table = _named(_READERS[kind](path, wanted))
    except _DAMAGE as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from error
    return (
        table
        if kind == "parquet"
        else _without_units(_without_totals(table, wanted.words), wanted.words)
    )


def _named(table: Table) -> Table:
    """Tidy the names. Columns with none go: they are margins, or row numbers that pandas wrote."""
    names = pd.Index([str(name).strip() for name in table.cells.columns], dtype=object)
    cells = table.cells.set_axis(names, axis=1)
    for index in (names == "").nonzero()[0]:
        if any(names[:index]) and not is_blank(cells.iloc[:, index]).all():
            raise InputError(f"Column {index + 1} of {table.title} has values, but no name.")
    cells = cells.loc[:, names != ""] if "" in names else cells
    if twice := cells.columns[cells.columns.duplicated()].unique().tolist():
        raise InputError(f"{table.title} has duplicate columns: {listing(twice)}.")
    if not len(cells):
        raise InputError(f"{table.title} has no rows.")
    return replace(table, cells=cells)


def _texts(table: Table, row: int) -> Iterator[str]:
    cells = (table.cells.iat[row, index] for index in range(table.cells.shape[1]))
    return ("" if pd.isna(cell) else str(cell).strip() for cell in cells)


def _without_units(table: Table, known: Collection[str]) -> Table:
    """Units are short words above numbers, in a row that has no number itself."""
    if len(table) < 3 or any(map(_NUMBER.fullmatch, _texts(table, 0))):
        return table
    units = [
        word
        for word, *cells in zip(*(_texts(table, row) for row in range(len(table))[:6]), strict=True)
        if word.lower() not in MISSING_VALUES and _are_numbers(cells)
    ]
    is_alone = len(units) == sum(map(bool, _texts(table, 0)))
    are_units = all(_UNIT.fullmatch(word) and word.lower() not in known for word in units)
    if not (units and are_units and (is_alone or len(units) > 1)):
        return table
    note(f"Left out the row of units on {table.line(0)}.")
    return table.rows(slice(1, None))


def _are_numbers(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell.lower() not in MISSING_VALUES]
    return len(filled) > 1 and all(map(_NUMBER.fullmatch, filled))


def _without_totals(table: Table, known: Collection[str]) -> Table:
    last = _texts(table, -1)
    place, label = next(((index, cell) for index, cell in enumerate(last) if cell), (0, ""))
    if label.lower().rstrip(":") not in _TOTALS or len(table) < 3 or label in known:
        return table
    if (table.cells.iloc[:-1, place].astype("string").str.strip() == label).any():
        return table
    note(f"Left out the row of totals on {table.line(-1)}.")
    return table.rows(slice(-1))

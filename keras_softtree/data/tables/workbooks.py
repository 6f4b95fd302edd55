"""Excel workbooks. A formula counts as its stored result, and macros are never run."""

import itertools
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from keras_softtree.data.tables.cells import number_text
from keras_softtree.data.tables.table import (
    ROWS_ABOVE_HEADER,
    Table,
    Wanted,
    check_size,
    header_row,
)
from keras_softtree.errors import InputError, listing, one_line
from keras_softtree.progress import note

_LITERALS = re.compile(r'"[^"]*"|\\.')


def read(path: Path, wanted: Wanted) -> Table:
    """The first visible sheet among those with the most of the wanted names."""
    import openpyxl

    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        raise InputError(f"Cannot read {path}. Save it as an .xlsx workbook, or as CSV.")
    with zipfile.ZipFile(path) as archive:
        check_size(path, 0, 0, sum(member.file_size for member in archive.infolist()))
    try:
        with warnings.catch_warnings(), path.open("rb") as file:
            warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions.
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                return _best_sheet(path, book, wanted.names)
    except InputError:
        raise
    except (KeyError, ValueError, TypeError, SyntaxError, OSError) as error:
        raise InputError(f"{path} is damaged, or is no workbook: {one_line(error)}") from error


def _best_sheet(path: Path, book: Any, expected: Collection[str]) -> Table:
    headers = {}
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs write wrong ones, which would cut the table short.
        filled = ((number, row) for number, row in _rows(sheet) if row)
        top = list(itertools.islice(filled, ROWS_ABOVE_HEADER))
        if top and sheet.sheet_state == "visible":
            texts = [["" if cell is None else str(cell) for cell in row] for _, row in top]
            index, matches = header_row(texts, expected)
            headers[sheet] = (matches, top[index][0], texts[index])
    if not headers:
        raise InputError(f"{path} is empty.")
    sheet = max(headers, key=lambda sheet: headers[sheet][0])
    if others := [f"'{other.title}'" for other in headers if other is not sheet]:
        note(f"Read the sheet '{sheet.title}' of {path}, and not {listing(others)}.")

    _, start, names = headers[sheet]
    rows, width = {}, len(names)
    for number, row in _rows(sheet):
        if number > start and row:
            rows[number], width = row, max(width, len(row))
            check_size(path, number, width)
    cells = pd.DataFrame(
        [row + [None] * (width - len(row)) for row in rows.values()], list(rows), dtype=object
    )
    cells = cells.reindex(range(start + 1, max(rows, default=0) + 1), columns=range(width))
    names += [""] * (width - len(names))
    return Table(str(path), cells.set_axis(names, axis=1))


def _rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    for number, cells in enumerate(sheet.iter_rows(), 1):
        values = list(map(_value, cells))
        while values and values[-1] in (None, ""):
            values.pop()
        yield number, values


def _value(cell: Any) -> Any:
    """A percentage is stored as a fraction. It is read as it is shown, and as CSV would have it."""
    value = cell.value
    if type(value) in (int, float) and "%" in _LITERALS.sub("", cell.number_format):
        return f"{number_text(float(f'{100 * value:.15g}'))}%"
    return value

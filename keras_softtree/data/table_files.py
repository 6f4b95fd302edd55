"""Opening a table: a CSV or TSV file, which may be gzipped, a Parquet file, or a DataFrame."""

import csv
import difflib
import gzip
import itertools
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import clevercsv
import pandas as pd
import pyarrow
import pyarrow.parquet

from keras_softtree.data.source import PARQUET_SUFFIXES
from keras_softtree.errors import InputError, listing
from keras_softtree.progress import note

MAX_CELLS = 200_000_000
MAX_COLUMNS = 2000

_ROWS_ABOVE_HEADER = 30
_SAMPLE_CHARACTERS = 50_000
_CHUNK_CELLS = 500_000
_TOTALS = ("total", "totals", "grand total", "sum")


@dataclass(frozen=True, eq=False)
class Table:
    title: str
    cells: pd.DataFrame
    """Indexed by the line of a text file, or else by the row, from 0."""
    separator: str | None = None
    """That of a text file."""

    def place(self, index: Any, name: str) -> str:
        return f"column '{name}', {'line' if self.separator else 'row'} {index} of {self.title}"

    def find(self, names: Collection[str], role: str = "column") -> list[str]:
        """The table's own spelling of each name: the same, or the only one that differs in case."""
        own = list(self.cells.columns)
        counts = Counter(name.casefold() for name in own)
        known = {name.casefold(): name for name in own if counts[name.casefold()] == 1}
        known |= {name: name for name in own}
        found = [known.get(name.strip(), known.get(name.strip().casefold(), "")) for name in names]
        if missing := [name for name, match in zip(names, found, strict=True) if not match]:
            spare = {name.casefold(): name for name in own if name not in found}
            nearest = difflib.get_close_matches(missing[0].casefold(), spare, 1)
            hint = f"Did you mean '{spare[nearest[0]]}'? " if nearest else ""
            raise InputError(
                f"{self.title} has no {role} {listing(map(repr, missing))}. {hint}"
                f"Its columns are: {listing(own, 30)}."
            )
        return found


def open_table(data: Any, expected: Collection[str]) -> Table:
    """Read a table. In a text file, the header is the row with the most `expected` names."""
    if isinstance(data, pd.DataFrame):
        return _named(Table("the table", data.reset_index(drop=True)))
    path = Path(data).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file or folder '{data}'.")
    try:
        is_parquet = path.name.lower().endswith(PARQUET_SUFFIXES)
        return _named(_read_parquet(path) if is_parquet else _read_text(path, expected))
    except UnicodeError as error:
        raise InputError(f"{path} is not in UTF-8. Save it as 'CSV UTF-8'.") from error
    except (pyarrow.ArrowException, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from error


def _read_parquet(path: Path) -> Table:
    with pyarrow.parquet.ParquetFile(path) as file:
        _check_size(path, file.metadata.num_rows, file.metadata.num_columns)
        cells = file.read().to_pandas(ignore_metadata=True)
    return Table(str(path), cells.loc[:, ~cells.columns.str.startswith("__index_level_")])


def _read_text(path: Path, expected: Collection[str]) -> Table:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
        sample = "".join(file.readlines(_SAMPLE_CHARACTERS))
        if "\0" in sample:
            raise UnicodeError
        dialect = clevercsv.Detector().detect(sample, list(",;\t|"), method="consistency")
        separator = (dialect and dialect.delimiter) or ","
        file.seek(0)
        rows = _filled_rows(csv.reader(file, delimiter=separator, **_QUOTING), path)
        top = list(itertools.islice(rows, _ROWS_ABOVE_HEADER))
        if not top:
            raise InputError(f"{path} is empty.")
        start = _header_row([cells for _, cells in top], expected)
        header, body = top[start][1], itertools.chain(top[start + 1 :], rows)
        while not header[-1].strip():
            header.pop()
        chunks, count = [], 0
        while chunk := dict(itertools.islice(body, max(1, _CHUNK_CELLS // len(header)))):
            _check_size(path, count := count + len(chunk), len(header))
            cells = [_fitted(row, len(header), line, path) for line, row in chunk.items()]
            chunks.append(pd.DataFrame(cells, list(chunk), header, "string[pyarrow]"))
    if not chunks:
        raise InputError(f"{path} has no rows.")
    return Table(str(path), _without_totals(pd.concat(chunks)), separator)


def _without_totals(cells: pd.DataFrame) -> pd.DataFrame:
    last = [cell.strip() for cell in cells.iloc[-1]]
    place = next(index for index, cell in enumerate(last) if cell)
    is_label = last[place].lower().rstrip(":") in _TOTALS
    if not is_label or len(cells) < 3 or (cells.iloc[:-1, place].str.strip() == last[place]).any():
        return cells
    note(f"Left out the row of totals on line {cells.index[-1]}.")
    return cells.iloc[:-1]


# Without `strict`, a quote that is never closed would silently swallow the rows after it.
_QUOTING: dict[str, Any] = {"skipinitialspace": True, "strict": True}


def _filled_rows(reader: Any, path: Path) -> Iterator[tuple[int, list[str]]]:
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"Check the quotes from line {line} of {path}: {error}.") from error


def _header_row(rows: list[list[str]], expected: Collection[str]) -> int:
    """A title may hold a column's name too, so a header must be about as full as the rows."""
    wanted = {name.strip().casefold() for name in expected}
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = sorted(filled)[len(filled) // 2]

    def fitness(index: int) -> tuple[bool, int]:
        names = wanted & {cell.strip().casefold() for cell in rows[index]}
        return 2 * filled[index] > usual, len(names)

    return max(range(len(rows)), key=fitness)


def _fitted(cells: list[str], width: int, line: int, path: Path) -> list[str]:
    if len(cells) < width or any(map(str.strip, cells[width:])):
        raise InputError(
            f"Line {line} of {path} has {len(cells)} cells, and the header names {width} columns."
        )
    return cells[:width]


def _check_size(path: Path, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{path} is past the limit of {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. "
            "Larger data can be an .npz of numbers."
        )


def _named(table: Table) -> Table:
    """Tidy the names. Columns with none go: they are margins, or row numbers that pandas wrote."""
    names = pd.Index([str(name).strip() for name in table.cells.columns], dtype=object)
    cells = table.cells.set_axis(names, axis=1)
    for index in (names == "").nonzero()[0]:
        filled = cells.iloc[:, index].astype("string").str.strip() != ""
        if any(names[:index]) and filled.any():
            raise InputError(f"Column {index + 1} of {table.title} has values, but no name.")
    cells = cells.loc[:, names != ""]
    if twice := cells.columns[cells.columns.duplicated()].unique().tolist():
        raise InputError(f"{table.title} has duplicate columns: {listing(twice)}.")
    if not len(cells):
        raise InputError(f"{table.title} has no rows.")
    return Table(table.title, cells, table.separator)

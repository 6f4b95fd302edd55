"""CSV and its relatives, which may be gzipped."""

import codecs
import csv
import gzip
import io
import itertools
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import bs4
import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from keras_softtree.data.tables import table
from keras_softtree.data.tables.cells import ENCODED_TEXT
from keras_softtree.data.tables.table import (
    ROWS_ABOVE_HEADER,
    Table,
    Wanted,
    check_size,
    header_row,
)
from keras_softtree.errors import InputError
from keras_softtree.progress import note
from keras_softtree.spelling import MISSING_TEXT, PLAIN_NUMBER

_BLOCK_BYTES = 1 << 18
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 24, 50_000
_CHUNK_CELLS = 500_000

_TEXT = pa.large_string()
_NULLS = [*MISSING_TEXT, *map(str.upper, MISSING_TEXT), "NaN"]
_PLAIN = re.compile(rf"(?:(?:{PLAIN_NUMBER}|{'|'.join(map(re.escape, _NULLS))})(?:\n|$))*+", re.I)
_DECIMALS = {mark: re.compile(rf"\d[{mark}](?:\d\d?|\d{{4,}})\b|\b0[{mark}]\d") for mark in ".,"}

# Without `strict`, a quote that is never closed would silently swallow the rows after it.
_QUOTING: dict[str, Any] = {"skipinitialspace": True, "strict": True}


def read(path: Path, wanted: Wanted) -> Table:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rb") as file:
        delimiter = _scan(path, file)
        file.seek(0)
        content = pa.memory_map(str(path)).read_buffer() if opener is open else file.read()
    content = _in_utf8(path, pa.py_buffer(content))

    filled = (row for row in _rows(path, content, delimiter) if "".join(row[1]).strip())
    top = list(itertools.islice(filled, ROWS_ABOVE_HEADER))
    if not top:
        raise InputError(f"{path} is empty.")
    start = header_row([cells for _, cells in top], wanted.names)[0]
    line, header = top[start]
    line += len(re.findall("\r\n?|\n", delimiter.join(header)))  # A name may have line breaks.
    names = header[: max(index for index, name in enumerate(header) if name.strip()) + 1]
    check_size(path, 0, len(names))
    types = _types(header, [cells for _, cells in top[start + 1 :]], delimiter, wanted)
    found = _read_regular(content, delimiter, line, types) if len(header) > 1 else None
    if found is None:
        body = (row for row in _rows(path, content, delimiter) if row[0] > line)
        found, header = _read_row_by_row(path, body, len(names)), names
    cells, lines = found
    check_size(path, len(lines), len(names))
    columns = dict(enumerate(map(pd.arrays.ArrowExtensionArray, cells.columns)))
    frame = pd.DataFrame(columns, lines, copy=False).set_axis(header, axis=1)
    return Table(str(path), frame, delimiter)


def _scan(path: Path, file: Any) -> str:
    """Return the delimiter. A file past the limits is refused here, before it is held in memory."""
    block, stored = file.read(8 * _SAMPLE_CHARACTERS), path.stat().st_size
    # Delimiters and quotes are the same bytes in every encoding that is read.
    start = io.BytesIO(block).readlines(_SAMPLE_CHARACTERS)[:_SAMPLE_LINES]
    text = b"".join(start).replace(b"\0", b"").decode("latin-1")
    sample = io.StringIO(text, "").readlines()[:_SAMPLE_LINES] or [""]
    delimiter = _delimiter("".join(sample))
    if stored <= table.MAX_CELLS and not isinstance(file, gzip.GzipFile):  # A cell takes a byte.
        return delimiter
    # Quoted text may hold delimiters too.
    widths = sorted(re.sub('"[^"]*"', "", line).count(delimiter) + 1 for line in sample)
    width, lines, size = widths[len(widths) // 2], 0, 0
    while block:
        lines, size = lines + (block.count(b"\n") or block.count(b"\r")), size + len(block)
        # The lines to come are taken to be at most twice as long as those so far.
        expected = lines * (1 + max(stored - size, 0) / size / 2)
        check_size(path, expected - ROWS_ABOVE_HEADER, width, max(size, stored))
        block = file.read(_BLOCK_BYTES)
    return delimiter


def _delimiter(sample: str) -> str:
    if len(present := [mark for mark in ",;\t|" if mark in sample]) < 2:
        return "".join(present) or ","
    dialect = clevercsv.Detector().detect(sample, present, method="consistency")
    return str((dialect and dialect.delimiter) or ",")


def _in_utf8(path: Path, content: pa.Buffer) -> pa.Buffer:
    """From UTF-8, UTF-16 with a byte-order mark, or Windows's Western code page."""
    ends = pa.array([0, len(content)]).buffers()[1]
    with suppress(pa.ArrowInvalid):  # Most files need no copy.
        pa.Array.from_buffers(_TEXT, 1, [None, ends, content]).validate(full=True)
        if b"\0" not in content[: min(len(content), 100)].to_pybytes():
            return content
    decoded = bs4.UnicodeDammit(content.to_pybytes(), user_encodings=["utf-8", "windows-1252"])
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding or ""
    # The code page of another script would give whole words of accented letters.
    is_western = encoding == "windows-1252" and not re.search(r"[^\0-\x7f]{4}", text)
    if "\0" in text[:100] or not (is_western or encoding.startswith("utf")):
        raise InputError(f"{path} is not in UTF-8. Save it as 'CSV UTF-8'.")
    if is_western:
        note(f"{path} is not in UTF-8, and was read as Windows-1252.")
    return pa.py_buffer(text.encode())


def _rows(path: Path, content: pa.Buffer, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, after the number of its first line."""
    text = io.TextIOWrapper(pa.BufferReader(content), "utf-8-sig", newline="")
    reader, line = csv.reader(text, delimiter=delimiter, **_QUOTING), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"Check the quotes from line {line} of {path}: {error}.") from error


def _types(header: list[str], rows: list[list[str]], delimiter: str, wanted: Wanted) -> list[Any]:
    """Columns that start with plain numbers are parsed at once, if points are decimal marks."""
    columns = ["\n".join(cells) for cells in zip(*rows, strict=False)]
    every = "\n".join(columns)
    has_points = delimiter == "," or _DECIMALS["."].search(every)
    if len(columns) != len(header) or not has_points or _DECIMALS[","].search(every):
        return [_TEXT] * len(header)

    def kind(name: str, cells: str) -> pa.DataType:
        if _PLAIN.fullmatch(cells) and not wanted.as_text(name):
            return pa.float64()
        repeats = len(set(cells.split("\n"))) < len(rows)
        return ENCODED_TEXT if repeats else _TEXT

    return list(map(kind, header, columns))


def _read_regular(
    content: pa.Buffer, delimiter: str, header_line: int, types: list[Any]
) -> tuple[pa.Table, np.ndarray] | None:
    """The cells and their lines, if the quotes are by the book and each row fits the header."""
    names = list(map(str, range(len(types))))

    size = max(min(len(content) // 16, 1 << 22), 1000 * len(types))  # Some for each thread.

    def parsed(types: list[Any], has_line_breaks: bool) -> pa.Table | None:
        with suppress(pa.ArrowInvalid):
            return pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(skip_rows=header_line, column_names=names, block_size=size),
                pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=has_line_breaks),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict(zip(names, types, strict=True)),
                    null_values=_NULLS,
                ),
            )
        return None

    with ThreadPoolExecutor(1) as pool:
        finding = pool.submit(_first_lines, np.frombuffer(content, np.uint8), delimiter)
        cells = parsed(types, False)
    if (lines := finding.result()) is None:
        return None
    lines = lines[np.searchsorted(lines, header_line, "right") :]
    if cells is None or len(cells) != len(lines):
        cells = parsed([_TEXT] * len(types), True)
    return (cells, lines) if cells is not None and len(cells) == len(lines) else None


def _first_lines(data: np.ndarray, delimiter: str) -> np.ndarray | None:
    """The line on which each row starts, or None if some quote does not open or close a cell.

    PyArrow does not check quotes, so a stray one would silently swallow rows.
    """
    data = data[3:] if data[:3].tobytes() == codecs.BOM_UTF8 else data
    is_edge = np.isin(range(256), list(f'{delimiter}"\r\n'.encode()))
    lines, line, quoted = [np.ones(1, int)], 2, 0
    for start in range(0, len(data), _BLOCK_BYTES):
        block = data[start : start + _BLOCK_BYTES]
        breaks = np.flatnonzero(block == ord("\n"))
        following = data[start:].take(breaks + 1, mode="clip")
        starts_row = (following != ord("\n")) & (following != ord("\r"))
        if quoted or b'"' in block.tobytes():
            quotes = np.flatnonzero(block == ord('"'))
            for beside in (quotes[quoted::2] - 1, quotes[1 - quoted :: 2] + 1):
                if not is_edge.take(data.take(start + beside, mode="clip")).all():
                    return None
            starts_row &= np.searchsorted(quotes, breaks) % 2 == quoted
            quoted = (quoted + len(quotes)) % 2
        lines.append(line + np.flatnonzero(starts_row))
        line += len(breaks)
    return None if quoted else np.concatenate(lines)


def _read_row_by_row(
    path: Path, rows: Iterator[tuple[int, list[str]]], width: int
) -> tuple[pa.Table, np.ndarray]:
    """Slower, but it takes loose quotes and uneven rows, and says where a fault is."""
    # In a single column, a blank line between rows is an empty cell.
    kept = (row for row in rows if width == 1 or len(row[1]) > 1 or "".join(row[1]).strip())
    chunks, lines, last = [], [], 0
    while chunk := dict(itertools.islice(kept, max(1, _CHUNK_CELLS // width))):
        fitted = (_fitted(cells, width, line, path) for line, cells in chunk.items())
        arrays = [pa.array(cells, _TEXT) for cells in zip(*fitted, strict=True)]
        chunks.append(pa.table(arrays, list(map(str, range(width)))))
        lines.append(np.fromiter(chunk, int))
        last = max((line for line, cells in chunk.items() if cells), default=last)
    if not chunks:
        raise InputError(f"{path} has no rows.")
    numbers = np.concatenate(lines)
    return pa.concat_tables(chunks)[: np.sum(numbers <= last)], numbers[numbers <= last]


def _fitted(cells: list[str], width: int, line: int, path: Path) -> list[str]:
    if len(cells) == width:
        return cells
    if not any(map(str.strip, cells)):
        return [""] * width
    if len(cells) < width or any(map(str.strip, cells[width:])):
        raise InputError(
            f"Line {line} of {path} has {len(cells)} cells, and the header names {width} columns."
        )
    return cells[:width]

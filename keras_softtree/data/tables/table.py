"""A table's cells under their names, whatever file they came from."""

import difflib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from keras_softtree.errors import InputError, listing
from keras_softtree.names import folded

MAX_CELLS = 200_000_000
MAX_COLUMNS = 2000
MAX_BYTES = 4_000_000_000
"""Of text, once it is unpacked."""

ROWS_ABOVE_HEADER = 30


class Wanted(NamedTuple):
    """What the caller knows about a table before it is opened."""

    names: Collection[str] = ()
    """Columns that it should have. The header is the row with the most of them."""
    texts: Collection[str] | None = ()
    """Those to keep as they are written, even if they look like numbers. None for all."""
    words: Collection[str] = ()
    """Categories and words for "missing". They mark no row of totals or of units."""

    def as_text(self, name: str) -> bool:
        return self.texts is None or folded(name) in map(folded, self.texts)


@dataclass(frozen=True, eq=False)
class Table:
    title: str
    cells: pd.DataFrame
    """Indexed by the line of a text file, the row of a sheet, or else the row from 0."""
    delimiter: str | None = None
    """That of a text file."""

    def __len__(self) -> int:
        return len(self.cells)

    def line(self, row: int) -> str:
        return f"{'line' if self.delimiter else 'row'} {self.cells.index[row]}"

    def place(self, row: int, name: str) -> str:
        return f"column '{name}', {self.line(row)} of {self.title}"

    def rows(self, chosen: Any) -> "Table":
        return replace(self, cells=self.cells.iloc[chosen])

    def find(self, names: Collection[str], role: str = "column") -> list[str]:
        """The table's own spelling of each name: the same, or the only one that is alike."""
        own = list(self.cells.columns)
        if set(names) <= (exact := set(own)):
            return list(names)
        counts = Counter(map(folded, own))
        alike = {folded(name): name for name in own if counts[folded(name)] == 1}
        found = [n.strip() if n.strip() in exact else alike.get(folded(n), "") for n in names]
        if missing := [name for name, match in zip(names, found, strict=True) if not match]:
            spare = {folded(name): name for name in exact.difference(found)}
            nearest = difflib.get_close_matches(folded(missing[0]), spare, 1)
            hint = f"Did you mean '{spare[nearest[0]]}'? " if nearest else ""
            raise InputError(
                f"{self.title} has no {role} {listing(map(repr, missing))}. {hint}"
                f"Its columns are: {listing(own, 30)}."
            )
        return found


def header_row(rows: Sequence[Sequence[str]], expected: Collection[str]) -> tuple[int, int]:
    """The row with the most `expected` names, and how many it has.

    A title may hold a column's name too, so a header must be about as full as the rows.
    """
    wanted = set(map(folded, expected))
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = sorted(filter(None, filled))[sum(map(bool, filled)) // 2]
    fitness = [
        (2 * count > usual, len(wanted.intersection(map(folded, row))))
        for row, count in zip(rows, filled, strict=True)
    ]
    index = fitness.index(max(fitness))
    return index, fitness[index][1]


def check_size(title: object, rows: float, columns: int, size: float = 0) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS or size > MAX_BYTES:
        raise InputError(
            f"{title} is past the limit of {MAX_COLUMNS:,} columns, {MAX_CELLS:,} cells and "
            f"{MAX_BYTES / 1e9:g} GB. Larger data can be an .npz of numbers."
        )

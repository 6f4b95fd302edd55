"""The columns of a table as a model reads them.

A cell is first read as a float64 *value*: a number, a date's seconds since 1970, or a category's
place in `categories`. Text that is no category is `UNKNOWN`, and a missing cell is NaN. Inside the
package a table is then a float32 matrix of *codes*, which `Column.encode` makes from the values.
"""

import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from keras_softtree import calendar_parts, spelling
from keras_softtree.calendar_parts import DAY

UNKNOWN = -1

_OF_THE_DAY = ("month", "day", "weekday")
_BLOCK_ROWS = 8192


@dataclass(frozen=True)
class Column:
    """One column of codes, with all that is needed to read its cells.

    A date, or a column of many categories, is several in a row. They have one name, and each its
    own `part`.
    """

    name: str
    categories: tuple[str, ...] | None = None
    """None if the codes are numbers."""
    part: str | None = None
    """Of a date, "trend" or one of `calendar_parts.PARTS`. Of many categories, "mean"."""
    unit: str = ""
    decimal: str | None = field(default=".", compare=False)
    """The decimal mark, if the training table showed it."""
    day_first: bool | None = field(default=None, compare=False)
    """The order in 01/02/2024, if the training table showed it."""
    missing: tuple[str, ...] = field(default=(), compare=False)
    """Words in lower case, and numbers, that mean a missing cell besides the usual ones."""
    origin: float = 0.0
    """Subtracted from a trend, and from numbers whose differences float32 would lose."""
    means: tuple[float, ...] = ()
    """The target's mean for each category, and last for an unknown one."""
    mean_of: str = ""
    """What `means` measures, in words."""
    typical: float | None = field(default=None, compare=False)
    """The code of the training rows' median or commonest cell."""
    extent: tuple[float, float, float] | None = field(default=None, compare=False)
    """The training rows' lowest and highest codes, and the place value of their last digit."""
    legacy: bool = field(default=False, compare=False)
    """Whether it was stored before columns had a reading. Its categories match as text alone."""

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Column":
        given = {k: tuple(v) if isinstance(v, list) else v for k, v in content.items()}
        return cls(**given if "decimal" in given else given | {"decimal": None, "legacy": True})

    def to_json(self) -> dict[str, Any]:
        always = ("name", "categories", "decimal")
        values = ((each, getattr(self, each.name)) for each in fields(self))
        return {f.name: v for f, v in values if f.name in always or v != f.default}

    @property
    def is_number(self) -> bool:
        return self.categories is None and self.part is None

    @property
    def is_date(self) -> bool:
        return self.part not in (None, "mean")

    @property
    def dtype(self) -> str:
        """That of the cells, as a Keras model or a SavedModel takes them."""
        if self.categories is not None or self.is_date:
            return "string"
        return "float64" if self.origin else "float32"

    @cached_property
    def missing_numbers(self) -> list[float]:
        return [float(word) for word in self.missing if re.fullmatch(spelling.PLAIN_NUMBER, word)]

    @cached_property
    def exact_codes(self) -> dict[str, float]:
        """An export cannot normalise accents, so each category is here in both forms."""
        codes: dict[str, float] = {name: code for code, name in enumerate(self.categories or ())}
        return {unicodedata.normalize("NFD", name): code for name, code in codes.items()} | codes

    @property
    def rewrites(self) -> spelling.Rewrites:
        """What makes a key of `loose_codes` from text in lower case."""
        return () if self.legacy else spelling.ALIKE_CATEGORY

    @cached_property
    def loose_codes(self) -> dict[str, float]:
        """For other spellings that fit only one category, and for missing cells."""
        keys = [self._key(category) for category in self.categories or ()]
        counts = Counter(keys)
        codes: dict[str, float] = {key: code for code, key in enumerate(keys) if counts[key] == 1}
        if not self.legacy and are_truth_values(keys):
            for words in (spelling.TRUE, spelling.FALSE):
                codes |= {word: codes[own] for own in words if own in codes for word in words}
        missing = map(self._key, (*spelling.MISSING_TEXT, *self.missing))
        return codes | dict.fromkeys(missing, math.nan)

    def _key(self, text: str) -> str:
        return respelled(text.lower(), self.rewrites)

    def codes(self, cells: list[str]) -> np.ndarray:
        """The codes of a category column's cells, which have no spaces around them.

        >>> Column("size", ("3", "XL")).codes(["xl", "3.0", "4", "N/A"]).tolist()
        [1.0, 0.0, -1.0, nan]
        """
        exact = self.exact_codes
        found = (
            exact[c] if c in exact else self.loose_codes.get(self._key(c), UNKNOWN) for c in cells
        )
        return np.fromiter(found, np.float32, len(cells))

    def encode(self, values: Any) -> Any:
        """The codes for float64 values, which may be a tensor unless this is a mean."""
        if self.part == "mean":
            means = np.array([*self.means[:-1], math.nan, self.means[-1]], np.float32)
            return means[np.nan_to_num(values, nan=-2).astype(int)]
        if self.part in calendar_parts.PARTS:
            return calendar_parts.PARTS[self.part](values)
        if self.part == "trend":
            return (values - self.origin) / DAY
        return values - self.origin if self.origin else values

    @property
    def title(self) -> str:
        """The name, with the part unless that stands for the whole cell."""
        part = self.mean_of or self.part
        return self.name if part in (None, "trend") else f"{self.name} ({part})"

    def text(self, code: float, exact: bool = False) -> str:
        """A code as people would write it, in the column's own unit. `exact` allows nine digits.

        >>> Column("day", part="trend").text(31.5), Column("price", unit="$").text(12)
        ('1970-02-01 12:00:00', '$12')
        """
        code = float(code)
        if self.categories is not None:
            return self.categories[int(code)] if code >= 0 else "(other)"
        if self.part in calendar_parts.NAMES:
            return calendar_parts.NAMES[self.part][max(int(code), 1) - 1]
        if self.is_date and self.part != "day":
            seconds = round(code * (DAY if self.part == "trend" else 3600) + self.origin)
            day, clock = str(np.datetime64(seconds, "s")).split("T")
            return clock if self.part == "hour" else f"{day} {clock}".removesuffix(" 00:00:00")
        number = f"{float(str(np.float32(code)) if exact else f'{code:.7g}') + self.origin:.15g}"
        if self.unit and unicodedata.category(self.unit[-1]) == "Sc":
            return f"{self.unit}{number}"
        return number + " " * (self.unit not in ("", "%")) + self.unit


def are_truth_values(keys: Iterable[str]) -> bool:
    """Whether lower-case categories say yes and no, perhaps beside a word such as "maybe"."""
    others = set(keys)
    both = others & {*spelling.TRUE} and others & {*spelling.FALSE}
    others -= {*spelling.TRUE, *spelling.FALSE}
    return bool(both) and len(others) <= 2 and all(len(w) > 2 and w[0].isalpha() for w in others)


def respelled(text: str, rewrites: spelling.Rewrites) -> str:
    if text.lstrip("+-")[:1].isdigit() or text.endswith(".") or "  " in text:  # No other changes.
        for pattern, replacement in rewrites:
            text = re.sub(pattern, replacement, text, flags=re.ASCII)
    return text


def sources(columns: Sequence[Column]) -> list[tuple[Column, slice]]:
    """For each column of the table itself: its first part, and the places of all its parts."""
    starts = [i for i, c in enumerate(columns) if i == 0 or c.name != columns[i - 1].name]
    return [(columns[a], slice(a, b)) for a, b in itertools.pairwise([*starts, len(columns)])]


def encode_all(columns: Sequence[Column], values: Sequence[np.ndarray]) -> np.ndarray:
    """The matrix of codes, from the values of each of the `sources`."""
    codes = np.empty((len(values[0]), len(columns)), np.float32)
    own = [
        x for (_, parts), x in zip(sources(columns), values, strict=True) for _ in columns[parts]
    ]
    encoded = [
        _by_day(c, x) if c.part in _OF_THE_DAY else c.encode(x)
        for c, x in zip(columns, own, strict=True)
    ]
    for start in range(0, len(codes), _BLOCK_ROWS):  # A block stays in the processor's cache.
        block = slice(start, start + _BLOCK_ROWS)
        for index, cells in enumerate(encoded):
            codes[block, index] = cells[block]
    return codes


def _by_day(column: Column, seconds: np.ndarray) -> np.ndarray:
    """As `column.encode`, worked out once for each day."""
    days = np.floor(seconds / DAY)
    first, last = np.fmin.reduce(days), np.fmax.reduce(days)
    if not last - first < len(days):
        return np.asarray(column.encode(seconds))
    codes = column.encode(np.r_[np.arange(first, last + 1) * DAY, np.nan])
    return np.asarray(codes.take(np.fmax(days - first, -1).astype(int)))


def decode_all(columns: Sequence[Column], codes: np.ndarray) -> list[np.ndarray]:
    """Undo `encode_all`, as far as float32 allows."""
    values = []
    for first, places in sources(columns):
        parts = {
            c.part: x.astype(float) for c, x in zip(columns[places], codes.T[places], strict=True)
        }
        if not first.is_date:
            values.append(parts[None] + first.origin)
            continue
        seconds = parts.get("trend", 0) * DAY
        if "hour" in parts:
            clock = parts["hour"] % 24 * 3600
            seconds = np.round((seconds - clock) / DAY) * DAY * ("trend" in parts) + clock
        values.append(np.round(seconds, 2 if "hour" in parts else 0) + first.origin)
    return values


def consistent(columns: Sequence[Column], codes: np.ndarray) -> np.ndarray:
    """The nearest codes that some row of cells has: a weekday must fit its date."""
    return encode_all(columns, decode_all(columns, codes))


def cells_of(column: Column, values: np.ndarray) -> np.ndarray:
    """Cells that are read as these values, in the column's `dtype`."""
    if column.is_date:
        times = (np.nan_to_num(values) * 1000).round().astype("datetime64[ms]").astype(str)
        shown = [time[11:] if column.part == "hour" else time for time in times.tolist()]
        return np.where(np.isnan(values), "", shown).astype(object)
    if column.categories is None:
        return values.astype(column.dtype)
    other = "(other)"
    while other in column.loose_codes or other in column.exact_codes:
        other = f"({other})"
    names = np.array([*column.categories, "", other], object)
    return names[np.nan_to_num(values, nan=len(column.categories)).astype(int)]


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with underscores after any that came before."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)

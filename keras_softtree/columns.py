"""One column of a table.

Inside the package a table is a float32 matrix of *codes*. A number is its own code, a category's
is its place in `categories`, any other text is `UNKNOWN`, and a missing cell is NaN.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

UNKNOWN = -1

MISSING_TEXT = ("", "?", "na", "n/a", "#n/a", "nan", "null")
"""In lower case."""
MISSING_NUMBERS = (*MISSING_TEXT, "none", "-", ".")


@dataclass(frozen=True)
class Column:
    name: str
    categories: tuple[str, ...] | None = None
    """None for a column of numbers."""

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Column":
        categories = content["categories"]
        return cls(str(content["name"]), None if categories is None else tuple(categories))

    @cached_property
    def exact_codes(self) -> dict[str, float]:
        return {name: code for code, name in enumerate(self.categories or ())}

    @cached_property
    def loose_codes(self) -> dict[str, float]:
        """By lower-case text: missing cells, and categories that differ in more than case."""
        lowered = [category.lower() for category in self.categories or ()]
        counts = Counter(lowered)
        distinct = {name: code for code, name in enumerate(lowered) if counts[name] == 1}
        return {**distinct, **dict.fromkeys(MISSING_TEXT, math.nan)}

    def codes(self, cells: list[str]) -> np.ndarray:
        """The codes of a category column's cells, which have no spaces around them.

        >>> Column("sex", ("f", "m")).codes(["m", "F", "x", "N/A"]).tolist()
        [1.0, 0.0, -1.0, nan]
        """
        exact, loose = self.exact_codes, self.loose_codes
        return np.array([exact.get(c, loose.get(c.lower(), UNKNOWN)) for c in cells], np.float32)

    def cells(self, codes: np.ndarray) -> np.ndarray:
        """Undo `codes`. Numbers stay as they are."""
        if self.categories is None:
            return codes
        other = "(other)"
        while other in map(str.lower, self.categories):
            other = f"({other})"
        names = np.array([*self.categories, "", other], object)
        return names[np.nan_to_num(codes, nan=len(self.categories)).astype(int)]


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with underscores after any that came before."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)

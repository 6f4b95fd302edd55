"""What rules in SQL and in Python share: variables, spellings, and the shape of a condition."""

import builtins
import keyword
import math
import re
import string
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from keras_softtree import spelling
from keras_softtree.columns import UNKNOWN, Column, distinct
from keras_softtree.rules.rule_set import RuleSet
from keras_softtree.rules.text import sum_text
from keras_softtree.trees.conditions import MISSING, Condition, Term

SPLITTER = 2.0**29 + 1
"""With this as c, `x * c - (x * c - x)` rounds a float64 to float32 (Veltkamp, 1968)."""

_TAKEN = ("row", "number", "category", "date", "single", "readable")
_LOWER_ASCII = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class Dialect(NamedTuple):
    """How a language writes the parts of a condition. Templates take a variable, and a value."""

    literal: Callable[[str], str]
    at_most: str
    at_most_or_missing: str
    filled: str
    is_missing: str
    among: str
    negation: str


def variables(rules: RuleSet) -> dict[int, str]:
    """A plain name for each column that is used."""
    titles = (rules.columns[index].title.lower() for index in rules.used)
    names = (re.sub("[^a-z0-9]+", "_", title).strip("_") for title in titles)
    taken = [*_TAKEN, *keyword.kwlist, *dir(builtins)]
    valid = distinct([*taken, *(name if name[:1].isalpha() else f"x{name}" for name in names)])
    return dict(zip(rules.used, valid[len(taken) :], strict=True))


def ignores_case(column: Column) -> bool:
    """Whether letter case never tells two categories apart, or one from a missing cell."""
    names = [name.lower() for name in column.categories or ()]
    return column.codes(names).tolist() == list(range(len(names))) and not any(
        column.exact_codes.get(name, code) != code for code, name in enumerate(names)
    )


def condition_code(gate: Condition, rules: RuleSet, names: dict[int, str], dialect: Dialect) -> str:
    def addend(term: Term) -> str:
        if term.members is None:
            return dialect.filled.format(names[term.column], repr(term.fill))
        return f"({_membership(term, rules.columns[term.column], names[term.column], dialect)})"

    first, *others = gate.terms
    if gate.is_threshold:
        takes_missing = np.float32(first.fill) <= gate.bound
        template = dialect.at_most_or_missing if takes_missing else dialect.at_most
        return template.format(names[first.column], _float32_limit(gate.bound))
    if not others and min(0, first.weight) <= gate.bound < max(0, first.weight):
        return dialect.negation * (first.weight > 0) + addend(first)
    return f"{sum_text([(term.weight, addend(term)) for term in gate.terms])} <= {gate.bound:.13g}"


def _float32_limit(bound: float) -> str:
    """A short number from this float32 up to the next, which parts all float32s as it does.

    >>> _float32_limit(30.5), _float32_limit(float(np.float32(2.45)))
    ('30.5', '2.4500001')
    """
    above = bound + float(np.spacing(np.float32(min(abs(bound), 3e38)))) / 2
    if bound == float(text := f"{bound:.9g}"):
        return text
    texts = (f"{(bound + above) / 2:.{digits}g}" for digits in range(1, 18))
    return next(text for text in texts if bound < float(text) < above)


def _membership(term: Term, column: Column, name: str, dialect: Dialect) -> str:
    members = set(term.members or ())
    if column.categories is None:
        listed = ", ".join(str(code) for code in sorted(members) if code >= 0)
        tests = [dialect.among.format(name, listed)] * bool(listed)
        return " or ".join([*tests, *[dialect.is_missing.format(name)] * (MISSING in members)])
    negated = UNKNOWN in members
    members = {MISSING, *range(len(column.categories))} - members if negated else members
    listed = ", ".join(map(dialect.literal, _spellings(column, members)))
    return dialect.negation * negated + dialect.among.format(name, listed)


def _spellings(column: Column, members: set[int]) -> Sequence[str]:
    """The text that a database or a DataFrame may have for these categories."""
    words = [*column.exact_codes, *column.loose_codes]
    words += [f"{word}.0" for word in words if word.lstrip("-").isdigit()]
    if ignores_case(column):  # SQLite lowers only ASCII letters.
        words = [own.translate(_LOWER_ASCII) for w in words for own in (w, w.title(), w.upper())]
    else:
        words += [own for w in spelling.MISSING_TEXT for own in (w.upper(), w.title(), "NaN")]
    words = list(dict.fromkeys(words))
    codes = column.codes(words).tolist()
    pairs = zip(words, codes, strict=True)
    return [word for word, code in pairs if (MISSING if math.isnan(code) else code) in members]

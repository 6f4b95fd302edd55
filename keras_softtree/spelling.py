"""How people write numbers, dates and categories in a table's cells, and the plain form of each.

Files are read with PyArrow, and requests to an exported model with TensorFlow. Both use RE2
patterns, so the functions here serve both, through `Strings`. They take text in lower case, with
no spaces around it, and leave what they cannot read as it is.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol, TypeAlias

from keras_softtree.calendar_parts import MONTHS

Rewrites: TypeAlias = Sequence[tuple[str, str]]


class Strings(Protocol):
    """Operations on an array of strings."""

    def replace(self, text: Any, pattern: str, replacement: str) -> Any: ...

    def matches(self, text: Any, pattern: str) -> Any:
        """Where the whole string fits."""

    def where(self, condition: Any, yes: Any, no: Any) -> Any: ...

    def each_distinct(self, text: Any, function: Callable[[Any], Any]) -> Any:
        """`function(text)`, which may be worked out once for each distinct string."""


def rewritten(strings: Strings, rewrites: Rewrites, text: Any) -> Any:
    for pattern, replacement in rewrites:
        text = strings.replace(text, pattern, replacement)
    return text


MISSING_TEXT = ("", "?", "na", "n/a", "#n/a", "nan", "null")
MISSING_VALUES = (
    *(*MISSING_TEXT, "none", "nil", "nat", "<na>", "\\n", "n.a.", "n.a", "n.d.", "nd", "tbd"),
    *("-", "--", "---", "\u2013", "\u2014", ".", "..", "...", "??"),
    *("unknown", "missing", "not available", "not applicable", "no data", "undefined"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)
"""Among numbers and dates."""

TRUE = ("true", "t", "yes", "y", "1")
FALSE = ("false", "f", "no", "n", "0")

SAME_CATEGORY: Rewrites = ((r"^([+-]?\d+)[.,]0{1,2}$", r"\1"),)
ALIKE_CATEGORY: Rewrites = (
    (r"^(-?\d+)[.,](\d*[1-9])0*$", r"\1.\2"),
    (r"^([+-]?\d+)(?:[.,]0{1,2}|\.0{4,})$", r"\1"),
    (r"^\+?0*(\d+)$", r"\1"),
    (r"([^\d.])\.$", r"\1"),
    ("  +", " "),
)
"""Spreadsheets drop zeros, and people add dots and spaces. It counts if only one category fits."""

SPACES = " \xa0\u202f\u2009"
THOUSANDS = {".": ",", ",": "."}
"""For each decimal mark."""
CURRENCY = r"\p{Sc}"
EITHER_STYLE = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
PLAIN_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"

_GAPS = f"{SPACES}'\u2019"


def number_pattern(decimal: str) -> str:
    return f"[+-]?{unsigned_pattern(decimal, _GAPS)}"


def unsigned_pattern(decimal: str, gaps: str) -> str:
    group = f"[{THOUSANDS[decimal]}{gaps}]"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if decimal == "." else ""
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+{lakhs})"
    return rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?"


def bare_numbers(strings: Strings, text: Any, unit: str) -> Any:
    """Without the unit, and with any minus in front. With no unit, a currency sign may go."""
    sign = f"[{SPACES}]*{re.escape(unit.lower()) or CURRENCY}[{SPACES}]*"
    rewrites = (
        ("[\u2212\u2013]", "-"),
        (f"^(?:{sign}-|-{sign}|false)$", "0"),  # Accountants write zero as "$ -".
        ("^true$", "1"),
        (rf"^([-+(]?){sign}|{sign}([-)]?)$", r"\1\2"),
        (r"^\((.+)\)$|^([^-]+)-$", r"-\1\2"),
    )
    return rewritten(strings, rewrites, text)


def plain_numbers(strings: Strings, bare: Any, decimal: str) -> Any:
    """With a decimal point and no thousands separators. `decimal` settles cells such as 1,234."""
    text = bare
    for mark in (THOUSANDS[decimal], decimal):
        plain = rewritten(strings, ((f"[{THOUSANDS[mark]}{_GAPS}]", ""), (",", ".")), bare)
        text = strings.where(strings.matches(bare, number_pattern(mark)), plain, text)
    return text


PLAIN_DAY = r"(\d{4})-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
PLAIN_CLOCK = r"([01]\d|2[0-3]):([0-5]\d):([0-5]\d(?:\.\d+)?)([+-])([01]\d):([0-5]\d)"

_YEAR, _NAME, _ONE_OR_TWO, _PAST_12 = (
    r"(\d{4}|\d\d)",
    "([a-z]{3,9})",
    r"(\d\d?)",
    r"(1[3-9]|[23]\d)",
)


def _day_rewrites(day_first: bool | None) -> Rewrites:
    """Each spelling first becomes year~month~day, so that no later pattern takes it for its own."""
    dmy, mdy, small = r"\3~\2~\1", r"\3~\1~\2", _ONE_OR_TWO
    unsettled = [
        (f"^{_PAST_12}[-/]{small}[-/]{_YEAR}$", dmy),
        (f"^{small}[-/]{_PAST_12}[-/]{_YEAR}$", mdy),
        *((f"^0?({both})[-/]0?({both})[-/]{_YEAR}$", dmy) for both in range(1, 13)),
    ]
    settled = [(f"^{small}[-/]{small}[-/]{_YEAR}$", dmy if day_first else mdy)]
    return (
        (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +", ""),
        (r"(\d)(?:st|nd|rd|th)\b", r"\1"),
        (rf"^(\d{{4}})[-/.](\d\d?|[a-z]{{3,9}})[-/.]{small}$", r"\1~\2~\3"),
        (r"^((?:19|20)\d\d)(\d\d)(\d\d)$", r"\1~\2~\3"),
        (f"^{small}[-/. ]*{_NAME}[-/., ]*{_YEAR}$", dmy),
        (f"^{_NAME}[-/. ]+{small}[-/, ]+{_YEAR}$", mdy),
        (f"^{_NAME}[-/., ]+{_YEAR}$", r"\2~\1~1"),
        (r"^((?:19|20)\d\d)[-/](\d\d)$|^(\d\d?)/((?:19|20)\d\d)$", r"\1\4~\2\3~1"),
        (rf"^{small}\. ?{small}\. ?(\d{{4}})$", dmy),
        (r"^(\d\d)\.(\d\d)\.(\d\d)$", dmy),  # With fewer digits it may be a version, as in 1.2.10.
        *(unsettled if day_first is None else settled),
        *(
            (f"~(?:{name.lower()}|{name[:3].lower()}|{name[:4].lower()})~", f"~{number}~")
            for number, name in enumerate(MONTHS, 1)
        ),
        (r"^([5-9]\d~)", r"19\1"),
        (r"^(\d\d~)", r"20\1"),
        (r"~(\d)\b", r"~0\1"),
        ("~", "-"),
    )


_CLOCK_REWRITES: Rewrites = (
    ("^$", "00:00"),
    (r"^(\d:)", r"0\1"),
    (rf"[{SPACES}]*([ap])\.?m\.?", r"\1"),
    (r"^12(:[\d:.]+)a", r"00\1"),
    *((rf"^{hour:02}(:[\d:.]+)p", rf"{hour + 12}\1") for hour in range(1, 12)),
    (r"^(?:(12:[\d:.]+)p|((?:0\d|1[01]):[\d:.]+)a)", r"\1\2"),
    (r"^(\d\d:\d\d)($|[^:])", r"\1:00\2"),
    (r"[.,](\d{1,6})\d*", r".\1"),
    (r"^([\d:.]+) ?(?:z|utc|gmt)?$", r"\1+00"),
    (r" ?(?:utc|gmt)?([+-]\d\d):?(\d\d)?$", r"\1:\2"),
    (":$", ":00"),
)


def plain_dates(strings: Strings, text: Any, day_first: bool | None) -> tuple[Any, Any]:
    """The day as `PLAIN_DAY`, or empty beside a time alone, and the time as `PLAIN_CLOCK`.

    If `day_first` is None, only cells such as 31/01/2024 tell their own order.
    """
    day = strings.replace(text, r"(?:^|t|,? +(?:at )?)\d\d?:.*$", "")
    clock = strings.replace(text, r"^(?:[^:]*|[^:]*?(\d\d?:.*))$", r"\1")
    return (
        strings.each_distinct(day, partial(rewritten, strings, _day_rewrites(day_first))),
        strings.each_distinct(clock, partial(rewritten, strings, _CLOCK_REWRITES)),
    )

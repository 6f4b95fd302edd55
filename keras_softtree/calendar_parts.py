"""The calendar in plain arithmetic, which works on NumPy arrays and on TensorFlow tensors alike.

Times are float64 seconds since 1970. Counting years from March, so that the leap day comes last,
is the method of Howard Hinnant's "chrono-Compatible Low-Level Date Algorithms".
"""

from collections.abc import Callable
from typing import Any

DAY = 86_400

MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

_DAYS_BEFORE_1970 = 719_468


def days_since_1970(year: Any, month: Any, day: Any) -> Any:
    """
    >>> days_since_1970(1970, 1, 1), days_since_1970(2000, 3, 1)
    (0, 11017)
    """
    from_march = (month + 9) % 12
    return _first_of_march(year - from_march // 10) + (153 * from_march + 2) // 5 + day - 1


def _first_of_march(year: Any) -> Any:
    return 365 * year + year // 4 - year // 100 + year // 400 - _DAYS_BEFORE_1970


def _days_since_march(seconds: Any) -> Any:
    days = seconds // DAY
    year = (days + _DAYS_BEFORE_1970 + 2) // 365.2425
    year += (days - _first_of_march(year)) // 1000  # One less, if that March is still to come.
    return days - _first_of_march(year)


def _month(seconds: Any) -> Any:
    return ((5 * _days_since_march(seconds) + 2) // 153 + 2) % 12 + 1


def _day(seconds: Any) -> Any:
    return (5 * _days_since_march(seconds) + 2) % 153 // 5 + 1


PARTS: dict[str, Callable[[Any], Any]] = {
    "month": _month,
    "day": _day,
    "weekday": lambda seconds: (seconds // DAY + 3) % 7 + 1,
    "hour": lambda seconds: seconds % DAY / 3600,
}
"""Months, days and weekdays count from 1, with Monday first. Hours have fractions."""

NAMES = {"month": MONTHS, "weekday": WEEKDAYS}

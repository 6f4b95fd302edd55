"""The error for a user's mistake, and the argument checks that raise it."""

import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real


class InputError(ValueError):
    """A mistake that the user can fix. The command line prints it without a traceback."""


class DivergedError(InputError):
    """Training reached NaN or infinity, so there is nothing to resume."""


def check_integer(name: str, value: object, low: int, high: int | None = None) -> int:
    """Return `value` as an int if it is a whole number from `low` to `high`."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= low and (high is None or number <= high):
            return number
    expected = f"of at least {low}" if high is None else f"from {low} to {high}"
    raise InputError(f"`{name}` must be a whole number {expected}. Received: {value!r}.")


def check_number(
    name: str, value: object, low: float, high: float = math.inf, ends: str = "[)"
) -> float:
    """Return `value` as a float if it lies in an interval, whose brackets are `ends`."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        above = number >= low if ends[0] == "[" else number > low
        below = number <= high if ends[1] == "]" else number < high
        if above and below:
            return number
    raise InputError(
        f"`{name}` must be a number in {ends[0]}{low:g}, {high:g}{ends[1]}. Received: {value!r}."
    )


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return `value` if it is one of `choices`."""
    if isinstance(value, str) and value in choices:
        return value
    raise InputError(f"`{name}` must be one of {', '.join(choices)}. Received: {value!r}.")


def one_line(cause: object, limit: int = 300) -> str:
    """The start of another library's error, to quote in a message."""
    return " ".join(str(cause).split())[:limit]


def listing(items: Iterable[object], limit: int = 10) -> str:
    """Name the first few items, for a message."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest

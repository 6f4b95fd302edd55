"""Columns of dates and times."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from keras_softtree import spelling
from keras_softtree.calendar_parts import DAY, PARTS
from keras_softtree.columns import Column
from keras_softtree.data.tables import cells as arrow
from keras_softtree.data.tables.cells import STRINGS, UnreadableCellsError, among, as_array, fits
from keras_softtree.data.tables.table import Table

_LEAST_SHARE = 0.9
# A part is of use only once its cycle has come round again. Until then it repeats the trend.
_LEAST_DAYS = {"month": 366, "day": 62, "weekday": 14}
_ROUGHLY = r".*(?:\d[-/:]|\d\. ?\d+\.|[a-z]{3}.*\d\d|\d{8}).*"
_COMPACT = (19_000_101, 20_991_231)


def may_be_compact(cells: pd.Series) -> bool:
    """Whether numbers could be dates, as in 20240131."""
    head = (
        cells.array[:20].to_numpy(np.float64, na_value=np.nan) if cells.dtype.kind != "m" else [0]
    )
    return not any(value < _COMPACT[0] or value > _COMPACT[1] for value in head)


def find_dates(column: Column, text: pa.Array) -> Column | None:
    """The column with its order of day and month, if these cells are meant as dates or times."""
    text = pc.utf8_lower(text)
    text = text.filter(~among(text, (*spelling.MISSING_VALUES, *column.missing)))
    if not len(text) or fits(text, _ROUGHLY).mean() < _LEAST_SHARE:
        return None
    if fits(text, spelling.PLAIN_NUMBER).all():
        is_compact = fits(text, r"\d{8}").all() and np.isfinite(_seconds(text, None)).all()
        return replace(column, part="trend") if is_compact else None
    if np.isfinite(_seconds(text, None, time_alone=True)).all():
        return replace(column, part="hour")
    shares = {order: np.isfinite(_seconds(text, order)).mean() for order in (True, False)}
    if max(shares.values()) < _LEAST_SHARE:
        return None
    if column.day_first is None and shares[True] != shares[False]:
        column = replace(column, day_first=bool(shares[True] > shares[False]))
    return replace(column, part="trend")


def with_parts(column: Column, seconds: np.ndarray) -> list[Column]:
    """The trend, from one of the first days, and those parts of the calendar that vary."""
    present = seconds[~np.isnan(seconds)]
    if column.part != "trend" or not len(present):
        return [column]
    days, span = pd.unique(np.floor(present / DAY)) * DAY, np.ptp(present) / DAY
    names = [
        name for name, least in _LEAST_DAYS.items() if span >= least and np.ptp(PARTS[name](days))
    ]
    names += ["hour"] * bool(np.any(np.floor(present / DAY) * DAY != present))
    return [
        replace(column, origin=float(np.sort(days)[len(days) // 20])),
        *(Column(column.name, part=n) for n in names),
    ]


def read_dates(table: Table, column: Column, advice: str = "") -> tuple[np.ndarray, Column]:
    """Seconds since 1970, and the column with the order of day and month that they were read in.

    A time with a zone is in UTC, and any other as it is written. If training did not show the
    order, this table's column has to.
    """
    cells, time_alone = table.cells[column.name], column.part == "hour"
    if cells.dtype.kind == "M" and not time_alone:
        return _in_seconds(pa.array(cells, from_pandas=True)), column
    text = arrow.raw_text(cells)
    if not time_alone and not column.missing:
        with suppress(pa.ArrowInvalid):  # ISO 8601 needs no rewriting.
            return _in_seconds(arrow.cast_filled(text, pa.timestamp("us"))), column
    places, distinct = arrow.distinct_text(cells)
    distinct = pc.utf8_lower(distinct)
    missing = among(distinct, (*spelling.MISSING_VALUES, *column.missing))
    seconds = np.where(missing, np.nan, _seconds(distinct, column.day_first, time_alone))
    if column.day_first is None and not time_alone and np.isnan(seconds[~missing]).any():
        # Such as 2024-02-01 in training, and 01/02/2024 once a spreadsheet has saved the table.
        filled = distinct.filter(~missing)
        orders = [order for order in (True, False) if np.isfinite(_seconds(filled, order)).all()]
        if len(orders) == 1:
            return read_dates(table, replace(column, day_first=orders[0]), advice)
    if (wrong := np.isnan(seconds) & ~missing).any():
        first = distinct.take([int(wrong.argmax())])
        raise UnreadableCellsError(
            table, column.name, np.flatnonzero(wrong[places]), _problem(column, first, advice)
        )
    return seconds.take(places), column


def _problem(column: Column, cell: pa.Array, advice: str) -> str:
    if column.day_first is None and np.isfinite(_seconds(cell, True)).all():
        fix = ", or give `date_order`: day-first or month-first" if advice else ""
        return f"may have the day or the month first. Write dates as in 2024-01-31{fix}."
    order = {True: " with the day first", False: " with the month first", None: ""}
    kind = "a time of day" if column.part == "hour" else f"a date{order[column.day_first]}"
    return f"is not {kind}, and the column holds those. Correct or empty the cell{advice}."


def _seconds(text: pa.Array, day_first: bool | None, time_alone: bool = False) -> np.ndarray:
    """NaN where a cell cannot be read."""
    day, clock = spelling.plain_dates(STRINGS, text, day_first)
    start = np.where(fits(day, ""), 0, np.nan) if time_alone else STRINGS.each_distinct(day, _days)
    return np.asarray(start + STRINGS.each_distinct(clock, _clocks))


def _days(text: pa.Array) -> np.ndarray:
    text = pc.if_else(STRINGS.matches(text, spelling.PLAIN_DAY), text, None)
    days = pc.strptime(text, "%Y-%m-%d", "s", error_is_null=True)
    exists = pc.equal(pc.day(days), pc.utf8_slice_codeunits(text, 8).cast(pa.int64()))
    return _in_seconds(pc.if_else(exists, days, None))  # Or 30 February would be in March.


def _clocks(text: pa.Array) -> np.ndarray:
    text = pc.if_else(STRINGS.matches(text, spelling.PLAIN_CLOCK), text, None)
    return _in_seconds(
        pc.utf8_replace_slice(text, 0, 0, "1970-01-01T").cast(pa.timestamp("us", "UTC"))
    )


def _in_seconds(times: pa.Array) -> np.ndarray:
    micro = times.cast(pa.timestamp("us", getattr(times.type, "tz", None)), safe=False)
    return as_array(micro.cast(pa.int64())) / 1e6

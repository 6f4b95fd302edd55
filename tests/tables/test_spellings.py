"""Cells as people write them. A file's reader and an export's graph must read each alike."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from keras_softtree import InputError
from keras_softtree.calendar_parts import DAY, PARTS, days_since_1970
from keras_softtree.columns import Column, cells_of, consistent, decode_all, encode_all
from keras_softtree.data.tables.reading import read_values
from keras_softtree.data.tables.table import Table
from keras_softtree.layers import tensorflow_cells

NAN = float("nan")


def from_file(cells, column):
    return read_values(Table("t", pd.DataFrame({"c": cells})), [column], None)[0]


def in_graph(cells, column):
    return tensorflow_cells.read_values(tf.constant(cells), column).numpy()


def assert_read_as(expected, column):
    """From a file, each alone, and in a graph."""
    cells, values = list(expected), list(expected.values())
    assert_allclose(in_graph(cells, column), values, rtol=1e-15)
    assert_allclose([from_file([cell], column)[0] for cell in cells], values, rtol=1e-15)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"1,234": 1234, "1.234": 1.234, " -1 234.5\xa0": -1234.5, "1'000": 1000, "1E3": 1000}),
        ({}, {"12,34,567": 1234567, "\u22125": -5, "5-": -5, "(5.5)": -5.5, "+.5": 0.5}),
        ({}, {"2,5": 2.5, "1.234,5": 1234.5, "€3": 3, "TRUE": 1, "False": 0}),
        ({}, {"": NAN, "Unknown": NAN, "#DIV/0!": NAN, "-": NAN, "NaN": NAN}),
        ({"decimal": ","}, {"1,234": 1.234, "8.250": 8250, "1.234.567": 1234567, "0.125": 0.125}),
        ({"unit": "$"}, {"$1,234.50": 1234.5, "-$5": -5, "$-5": -5, "($5.00)": -5, "$ -": 0}),
        ({"unit": "€", "decimal": ","}, {"1.234,50 €": 1234.5, "-3\xa0€": -3, "7": 7}),
        ({"unit": "%"}, {"15%": 15, "-0.5 %": -0.5, "(2%)": -2, "3": 3}),
        ({"unit": "km/h"}, {"12 km/h": 12, "1e2KM/H": 100}),
        ({"missing": ("-200", "refused")}, {"-200.0": NAN, "Refused": NAN, "-199": -199}),
    ],
)
def test_numbers(options, expected):
    assert_read_as(expected, Column("c", **options))


def moment(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("day_first", "cells", "expected"),
    [
        (None, "2024-02-01|2024/2/1|2024.02.01|20240201|01.02.2024|01.02.24", (2024, 2, 1)),
        (None, "1 Feb 2024|1-FEB-24|01feb2024|Feb 1, 2024|February 1st 2024", (2024, 2, 1)),
        (None, "Thu, 1 Feb 2024|2024-02|2/2024|Feb 2024|Feb-24|2024-Feb-01", (2024, 2, 1)),
        (None, "30/9/1975|9/30/1975|30-09-75|30 Sept 1975", (1975, 9, 30)),
        (None, "08/08/2021|8/8/21", (2021, 8, 8)),
        (True, "01/02/2024|1-2-24|2024-02-01", (2024, 2, 1)),
        (False, "02/01/2024|2-1-24|01.02.2024", (2024, 2, 1)),
        (False, "2/1/2024 1:05 PM|2024-02-01T13:05:00Z|Feb 1, 2024 at 1:05pm", (2024, 2, 1, 13, 5)),
        (None, "2024-02-01 00:05|1 Feb 2024 12:05 a.m.|2024-01-31T19:35-0430", (2024, 2, 1, 0, 5)),
        (
            None,
            "2024-02-01 12:00:07.25 UTC|2024-02-01 14:00:07,250+02",
            (2024, 2, 1, 12, 0, 7, 250000),
        ),
    ],
)
def test_dates(day_first, cells, expected):
    spelled = dict.fromkeys(cells.split("|"), moment(*expected)) | {"": NAN, "n/a": NAN}
    assert_read_as(spelled, Column("c", part="trend", day_first=day_first))


def test_times_of_day():
    assert_read_as({"0:30": 1800, "12:00 PM": 43200, "23:59:59": 86399}, Column("c", part="hour"))


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        *((Column("c"), cell) for cell in ("15%", "4 kg", "1,23,4", "1.2.3", "--5", "abc")),
        *((Column("c", unit="$"), cell) for cell in ("€5", "$", "5$5")),
        (Column("c", decimal=None), "1,234"),
        *(
            (Column("c", part="trend"), cell)
            for cell in ("01/02/2024", "2023-02-29", "2024-13-01", "2024-01-01 25:00", "10:30", "7")
        ),
        (Column("c", part="trend", day_first=True), "1/31/2024"),
        (Column("c", part="trend"), "2024-01-01 13:00 pm"),
        (Column("c", part="hour"), "2024-01-01 10:30"),
    ],
)
def test_what_cannot_be_read_is_refused_by_both(column, cell):
    with pytest.raises(InputError, match="in column 'c', row 0"):
        from_file([cell], column)
    with pytest.raises(tf.errors.InvalidArgumentError, match="column c:"):
        in_graph([cell], column)


FORMATS = ["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %I:%M:%S %p", "%b %d, %Y %H:%M:%S%z", "%d.%m.%Y %X"]


@given(
    st.lists(st.datetimes(datetime(1800, 1, 1), datetime(2200, 1, 1)), min_size=1, max_size=9),
    st.sampled_from(FORMATS),
    st.integers(-24, 28),
)
def test_times_read_back(times, format, half_hours):
    zone = timezone(timedelta(minutes=30 * half_hours)) if "%z" in format else UTC
    times = [time.replace(microsecond=0, tzinfo=zone) for time in times]
    cells, column = [t.strftime(format) for t in times], Column("c", part="trend", day_first=True)
    for read in (from_file, in_graph):
        assert read(cells, column).tolist() == [time.timestamp() for time in times]


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=9), st.booleans())
def test_money_reads_back(cents, german):
    cells = [f"{'-' * (c < 0)}${abs(c) / 100:,.2f}" for c in cents]
    cells = [cell.translate(str.maketrans(",.", ".,")) if german else cell for cell in cells]
    for read in (from_file, in_graph):
        found = read(cells, Column("c", unit="$", decimal=".,"[german]))
        assert found.tolist() == [c / 100 for c in cents]


def test_the_calendar_is_that_of_pandas():
    days = pd.date_range("1699-12-25", "2201-01-05")
    numbers = days.to_numpy("M8[D]").astype(int)
    assert_array_equal(days_since_1970(days.year, days.month, days.day), numbers)
    for part, expected in {
        "month": days.month,
        "day": days.day,
        "weekday": days.day_of_week + 1,
    }.items():
        for seconds in (numbers * float(DAY), tf.constant(numbers * float(DAY) + DAY - 1)):
            assert_array_equal(PARTS[part](seconds), expected)


@given(st.lists(st.integers(0, 3 * 10**8) | st.just(NAN), min_size=1, max_size=9))
def test_the_codes_of_a_date_give_its_cell_back(seconds):
    columns = [
        Column("c", part="trend", origin=10_000 * DAY),
        *(Column("c", part=p) for p in PARTS),
    ]
    values = np.array(seconds) + 10_000.0 * DAY
    codes = encode_all(columns, [values])
    assert_array_equal(consistent(columns, codes), codes)
    cells = cells_of(columns[0], decode_all(columns, codes)[0]).tolist()
    assert_array_equal(in_graph(cells, columns[0]), values)


@pytest.mark.parametrize(
    ("categories", "expected"),
    [
        (("3", "007", "2.5"), {"3.0": 0, "03": 0, "+3": 0, "7": 1, "2,50": 2, "30": -1}),
        (("1", "01"), {"1": 0, "01": 1, "001": -1}),
        (("No", "Yes", "maybe"), {"TRUE": 1, "1.0": 1, "y": 1, "f": 0, "0": 0, "Maybe": 2}),
        (("F", "M"), {"f": 0, "false": -1, "no": -1}),
        (("EU", "NA"), {"NA": 1, "n/a": NAN, "": NAN}),
        (("Zürich", "New York"), {"Zu\u0308rich": 0, "ZÜRICH": 0, "new  york.": 1}),
    ],
)
def test_categories(categories, expected):
    assert_read_as(expected, Column("c", categories))


def test_a_column_of_an_older_run_matches_text_alone():
    column = Column.from_json({"name": "c", "categories": ["3", "yes", "no"]})
    assert_read_as({"3": 0, "3.0": -1, "YES": 1, "true": -1, "NA": NAN}, column)
    assert Column.from_json(column.to_json()).legacy

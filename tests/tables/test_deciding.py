"""What training makes of a column, and that later tables are read in the same way."""

import datetime
import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from keras_softtree import InputError
from keras_softtree.columns import sources
from keras_softtree.data import Schema, load_dataset, load_inputs, load_split
from keras_softtree.data.tables import delimited, table
from keras_softtree.training.describing import reading_in_words

ROWS = 60
AMOUNTS = np.random.default_rng(0).integers(1000, 9000, ROWS)
NOISE = np.random.default_rng(1).normal(size=ROWS).round(2)
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(AMOUNTS % 900, "D")


def frame(cells, rows=ROWS):
    return pd.DataFrame({"c": cells, "x": np.resize(NOISE, rows), "y": np.resize(["a", "b"], rows)})


def both(content, tmp_path, **options):
    """The table as a DataFrame and as a file, which must give the same."""
    content.to_csv(tmp_path / "t.csv", index=False)
    first, second = (load_dataset(d, target="y", **options) for d in (content, tmp_path / "t.csv"))
    assert first.schema.columns == second.schema.columns
    assert_array_equal(first.train.inputs(), second.train.inputs())
    stored = Schema.from_json(second.schema.to_json())
    assert_array_equal(load_split(content, stored).inputs(), first.train.inputs())
    return second


def every_third(word, values=AMOUNTS):
    return [value if index % 3 else word for index, value in enumerate(values.tolist())]


@pytest.mark.parametrize(
    ("cells", "reading"),
    [
        ([f"${a:,}" for a in AMOUNTS], "numbers in $"),
        ([f"{a:,}" for a in AMOUNTS], "numbers"),
        ([f"{a / 100}%" for a in AMOUNTS], "numbers in %"),
        ([f" {a % 2 * 24 + 36} months" for a in AMOUNTS], "numbers in months"),
        (
            [f"EUR {x}".replace(".", ",") for x in abs(NOISE)],
            "numbers in EUR, with a decimal comma",
        ),
        (every_third("unknown"), "numbers"),
        (every_third("Refused"), "numbers; refused is missing"),
        (every_third(-200), "numbers; -200 is missing"),
        (every_third(-1), "numbers"),
        (every_third(-200, AMOUNTS % 400 - 199), "numbers"),
        (1_700_000_000 + AMOUNTS % 50, "numbers; counted from 1700000020"),
        (DAYS, "dates; as trend, month, day, weekday"),
        (DAYS.strftime("%Y%m%d").astype(int), "dates; as trend, month, day, weekday"),
        (DAYS.strftime("%d %b %Y"), "dates; as trend, month, day, weekday"),
        (DAYS.strftime("%m/%d/%y"), "dates, month first; as trend, month, day, weekday"),
        (pd.to_datetime(AMOUNTS, unit="m", utc=True), "dates; as trend, hour"),
        ([f"{a % 24}:{a % 60:02}" for a in AMOUNTS], "times of day"),
        (np.resize(["0", "1", "2", "3+"], ROWS), "4 categories"),
        (np.resize(["1st", "2nd", "3rd"], ROWS), "3 categories"),
        (np.resize(["1.2.10", "1.3.11"], ROWS), "2 categories"),
        (np.resize(["18-24", "25-34"], ROWS), "2 categories"),
        (np.resize(["Mon", "May", "Sat"], ROWS), "3 categories"),
        (np.resize(["TRUE", "true", "Yes", "1", "False", "n", "0.0"], ROWS), "2 categories"),
        (np.resize(["3", "3.0", "x", "X", "Fur", "fur"], ROWS), "4 categories"),
        (np.resize(["EU", "NA", ""], ROWS), "2 categories"),
        (np.resize(["male", "NA", "female"], ROWS), "2 categories"),
    ],
)
def test_what_a_column_is_taken_for(cells, reading, tmp_path):
    columns = both(frame(cells), tmp_path).schema.columns
    assert reading_in_words(columns[sources(columns)[0][1]]) == reading


def test_the_parts_of_a_date(tmp_path):
    cells = np.resize(["2024-02-29 18:30", "", "2022-01-03"], ROWS)
    codes = both(frame(cells), tmp_path).train.inputs()[:3, :-1]
    assert_allclose(codes, [[787 + 18.5 / 24, 2, 29, 4, 18.5], [np.nan] * 5, [0, 1, 3, 1, 0]])


def test_day_and_month_that_cannot_be_told_apart():
    unclear = frame(np.resize(["01/02/2024", "03/02/2024"], ROWS))
    with pytest.raises(InputError, match=r"'01/02/2024'.*day or the month first.*`date_order`"):
        load_dataset(unclear, target="y")
    for order, days in (("day-first", 2), ("month-first", 60)):
        data = load_dataset(unclear, target="y", date_order=order)
        assert data.train.inputs()[1, 0] == days
    beside = load_dataset(unclear.assign(d="31/01/2024"), target="y")
    assert beside.schema.columns[0].day_first


def test_a_date_is_read_in_the_stored_order_whatever_its_neighbours():
    schema = load_dataset(frame(DAYS.strftime("%d/%m/%Y")), target="y").schema
    assert load_inputs(frame(["01/02/2024"], 1), schema).inputs()[0, 1] == 2
    with pytest.raises(InputError, match=r"'01/31/2024'.*day first"):
        load_inputs(frame(["01/02/2024", "01/31/2024"], 2), schema)
    # With no stored order, one that only a single order fits is the only way to read them.
    schema = load_dataset(frame(DAYS), target="y").schema
    saved = load_inputs(frame(DAYS.strftime("%m/%d/%Y")), schema)
    assert_array_equal(saved.inputs(), load_inputs(frame(DAYS), schema).inputs())


def test_a_number_is_read_by_the_stored_mark_whatever_its_neighbours(tmp_path):
    def read(text, schema):
        (tmp_path / "new.csv").write_text(text)
        return load_inputs(tmp_path / "new.csv", schema).inputs()[0, 0]

    def trained(cells, **options):
        frame(cells).to_csv(tmp_path / "t.csv", index=False, **options)
        return load_dataset(tmp_path / "t.csv", target="y").schema

    german = trained([f"{a:,}".replace(",", ".") for a in AMOUNTS], sep=";", decimal=",")
    assert read("c;x\n8.250;1\n", german) == read("c;x\n8.250;1.5\n", german) == 8250
    with pytest.raises(InputError, match=r"'8\.250'.*decimal mark or a thousands"):
        read("c;x\n8.250;1\n7.5;1\n", german)
    assert read("c,x\n8.250,1.5\n", german) == 8.25  # Another program has saved it.

    english = trained(AMOUNTS / 7)
    assert read("c,x\n8.250,1\n", english) == read("c;x\n8,250;1\n", english) == 8.25
    assert read("c;x\n8.250;1,5\n", english) == read('c,x\n"8,250",1\n', english) == 8250
    with pytest.raises(InputError, match="decimal mark or a thousands"):
        read("c;x\n8.250;1\n", english)
    points = trained(AMOUNTS / 7, sep=";")
    assert read("c;x\n8.250;1\n", points) == 8.25
    with pytest.raises(InputError, match="decimal mark or a thousands"):
        read("c;x\n8.250;1,5\n", points)
    with pytest.raises(InputError, match="decimal mark or a thousands"):
        load_inputs(pd.DataFrame({"c": ["8.250"], "x": ["1,5"]}), english)


def test_the_decimal_mark_can_be_given(tmp_path):
    (tmp_path / "t.csv").write_text("c;y\n1.234;a\n5;b\n")
    for mark, value in ((".", 1.234), (",", 1234)):
        data = load_dataset(tmp_path / "t.csv", target="y", decimal=mark)
        assert data.train.inputs()[0, 0] == np.float32(value)


def test_missing_names_words_and_codes_for_all_columns_or_one(tmp_path):
    content = frame(np.resize(["0", "7", "none given", "9", "dunno"], ROWS)).assign(x=[0, 7] * 30)
    data = both(content, tmp_path, missing=["None given", "dunno", "C=0", 7.0])
    assert_array_equal(
        data.train.inputs()[:4], [[np.nan, 0], [np.nan] * 2, [np.nan, 0], [9, np.nan]]
    )
    with pytest.raises(InputError, match="no column 'd'"):
        load_dataset(content, target="y", missing=["d=0"])
    with pytest.raises(InputError, match=r"'free'.*`missing`"):
        load_dataset(frame(["free", "gift", *AMOUNTS[2:]]), target="y")


def test_cells_outside_the_sample_count(tmp_path):
    cells = np.random.default_rng(0).integers(0, 500, 5000).astype(object)
    cells[[100, 200]] = "withheld"
    assert both(frame(cells, 5000), tmp_path).schema.columns[0].missing == ("withheld",)
    dates = np.resize(["01/02/2024", "02/03/2024"], 5000)
    dates[100] = "01/31/2024"
    assert both(frame(dates, 5000), tmp_path).schema.columns[0].day_first is False


def test_a_target_has_a_code_for_missing_only_if_an_input_has_it():
    content = frame(AMOUNTS).assign(y=every_third(-200))
    assert len(load_dataset(content, target="y").train) == ROWS
    assert len(load_dataset(content.assign(c=every_third(-200)), target="y").train) == 40


@pytest.mark.parametrize(
    ("cells", "is_left_out"),
    [
        (np.arange(ROWS), True),
        (np.r_[np.arange(30), 29, np.nan, np.arange(31, 59)], True),
        (np.random.default_rng(0).permutation(ROWS) + 5000.0, True),
        (np.arange(1, ROWS + 1) * 10, True),
        (np.sort(np.random.default_rng(0).choice(10**6, ROWS, replace=False)) + 10**7, True),
        ([f"C-{number}" for number in range(ROWS)], True),
        (np.random.default_rng(0).choice(10**6, ROWS, replace=False), False),
        (np.arange(ROWS) + 1950, False),
        (np.arange(ROWS) + 1_700_000_000, False),
        (np.arange(ROWS) + 0.5, False),
        (np.arange(ROWS) // 2, False),
    ],
)
def test_identifiers_are_told_by_what_they_hold(cells, is_left_out, tmp_path):
    assert (both(frame(cells), tmp_path).schema.columns[0].name == "x") == is_left_out
    if not isinstance(cells, list):
        assert load_dataset(frame(cells), target="y", numeric=["c"]).schema.columns[0].name == "c"


@pytest.mark.parametrize(
    ("labels", "options", "classes"),
    [
        (["EU", "NA", *["ASIA"] * 18], {}, ("ASIA", "EU", "NA")),
        (["Europe", "NA", "Asia"], {}, ("Asia", "Europe", "NA")),
        (["Europe", "NA", "Asia"], {"missing": ["NA"]}, ("Asia", "Europe")),
        (["NA", *["cat", "dog"] * 9], {}, ("cat", "dog")),
        (["NA", *["cat", "dog"] * 9], {"categorical": ["y"]}, ("NA", "cat", "dog")),
        (["yes", "NA", "no"], {}, ("no", "yes")),
        (["1", "NA", "2", "3"], {}, ("1", "2", "3")),
        (["yes", "no", "yes", "no", "TRUE", "0"], {}, ("no", "yes")),
    ],
)
def test_the_classes(labels, options, classes, tmp_path):
    data = both(frame(NOISE).assign(y=np.resize(labels, ROWS)), tmp_path, **options)
    assert data.schema.class_names == classes
    assert_array_equal(load_split(tmp_path / "t.csv", data.schema).targets, data.train.targets)


def test_a_target_is_read_as_in_training(tmp_path):
    money = both(frame(NOISE).assign(y=[f"${a:,}" for a in AMOUNTS]), tmp_path)
    assert_array_equal(load_split(tmp_path / "t.csv", money.schema).targets[:, 0], AMOUNTS)
    schema = load_dataset(frame(NOISE).assign(y=NOISE > 0), target="y").schema
    assert load_split(frame([1, 2], 2).assign(y=["yes", 0]), schema).targets.tolist() == [1, 0]
    with pytest.raises(InputError, match=r"outside the classes.*: perhaps"):
        load_split(frame([1], 1).assign(y="perhaps"), schema)


def test_a_workbook_as_people_make_it(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me", "first"])
    sheet = book.create_sheet("Loans")
    sheet.append(["Loans by y, 2024"])
    sheet.merge_cells("A1:D1")
    sheet.append([])
    sheet.append([None, "rate", "day", "ok", "size", "y"])
    for index in range(4):
        size = "#DIV/0!" if index == 2 else 1.125 * index
        sheet.append(
            [
                None,
                0.07 * index,
                datetime.date(2024, 1, 9 + index),
                index < 2,
                size,
                "ab"[index % 2],
            ]
        )
        sheet.cell(sheet.max_row, 2).number_format = "0.0%"
        sheet.append([])
    sheet.append([None, "Total", None, None, "=SUM(E4:E10)"])
    book.save(path := tmp_path / "Loans.XLSX")

    data = load_dataset(path, target="y")
    expected = [[0, 0, 0, 0], [7, 1, 0, 1.125], [14, 2, 1, np.nan], [21, 3, 1, 3.375]]
    assert_array_equal(data.train.inputs(), expected)
    (tmp_path / "t.csv").write_text("rate,day,ok,size\n7.0%,1/10/2024,TRUE,1.125\n0%,1/13/2024,,\n")
    assert_array_equal(load_inputs(tmp_path / "t.csv", data.schema).inputs()[0], expected[1])
    assert len(load_inputs(path, data.schema)) == 8  # With the empty rows.


def test_what_is_no_workbook_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "zip.xlsx", "w") as archive:
        archive.writestr("a", "b")
    for name in ("text.xlsx", "old.xls"):
        (tmp_path / name).write_text("x,y\n")
    for name, message in {"zip": "no workbook", "text": "damaged", "old": "Save it as"}.items():
        with pytest.raises(InputError, match=message):
            load_dataset(next(tmp_path.glob(f"{name}.*")), target="y")


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("c,x\n1,0\nNA,NA\n,\n\n-1,0\n,\n\n", 5),
        ("c;x\r\n;\r\n1;0\r\n", 2),
        ('c,x,note\n1,2,"two\nlines"\n,,\n', 2),
        ("c,x\nkg,m\n1,2\n3,4\nTotal,6\n", 2),
    ],
)
def test_every_row_is_an_input(text, rows, tmp_path):
    (tmp_path / "new.csv").write_bytes(text.encode())
    schema = load_dataset(frame(NOISE), target="y").schema
    assert len(load_inputs(tmp_path / "new.csv", schema)) == rows


def test_a_single_column_has_blank_rows_and_a_category_may_be_total(tmp_path):
    schema = load_dataset(frame(["Total", "Part"] * 30), target="y", ignore=["x"]).schema
    (tmp_path / "new.csv").write_text("c\nPart\n\nPart\nTotal\n\n")
    assert_array_equal(load_inputs(tmp_path / "new.csv", schema).inputs()[:, 0], [1, np.nan, 1, 0])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_the_encodings_that_windows_writes(encoding, tmp_path):
    content = frame(["Zürich", "São Paulo"] * 30).assign(x=[f"{a} €" for a in AMOUNTS])
    content.to_csv(
        tmp_path / "t.txt", sep="\t", index=False, encoding=encoding, lineterminator="\r\n"
    )
    found, expected = (load_dataset(data, target="y") for data in (tmp_path / "t.txt", content))
    assert (found.fingerprint, found.schema.columns[1].unit) == (expected.fingerprint, "€")


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_a_file_past_the_limit_is_refused_before_it_is_read(name, tmp_path, monkeypatch):
    text = b"x,y\n" + b"1,a\n2,b\n" * 500_000
    (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    monkeypatch.setattr(table, "MAX_CELLS", 500_000)
    monkeypatch.delattr(delimited, "_in_utf8")
    with pytest.raises(InputError, match="past the limit"):
        load_dataset(tmp_path / name, target="y")

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from keras_softtree import InputError
from keras_softtree.columns import Column, cells_of
from keras_softtree.data import categories, load_dataset, load_inputs
from keras_softtree.data.tables import table as table_files
from keras_softtree.layers.column_codes import ColumnCodes
from keras_softtree.trainers.features import fit_features

CLEAN = "mass,coat,kind\n1.5,fur,cat\n1234.25,wool,dog\n,fur,cat\n-3,,dog\n"
CODES = [[1.5, 0], [1234.25, 1], [np.nan, 0], [-3, np.nan]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

SAME = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": GERMAN,
    "thousands": GERMAN.replace("1234", "1.234"),
    "quoted thousands": CLEAN.replace("1234.25", '"1,234.25"'),
    "separator line": "sep=;\n" + GERMAN,
    "title": "Pets, by kind\n\n" + CLEAN,
    "padded title that is the target": "Kind;;\n;;\n" + GERMAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "spaces": CLEAN.replace(",", " ,\xa0").replace("\n", " \n"),
    "margins": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "pandas index": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "identifier": "".join(f"{i or 'PetId'},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "letter case": CLEAN.replace("1.5,fur", "1.5,FUR"),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "quotes after spaces": CLEAN.replace(",fur", ', "fur"'),
    "a line break in a name": CLEAN.replace("mass,", '"mass\n",'),
    "a line break in a cell": CLEAN.replace("wool", '"wool\r\n"'),
    "units": CLEAN.replace("kind\n", "kind\n(kg),,\n").replace("\n,fur", "\nNA,fur"),
    "totals": CLEAN + "Total,,\n",
    "words for missing": CLEAN.replace("\n,", "\n#N/A,").replace(",,", ",?,"),
}


def load(tmp_path, content, name="t.csv", **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return load_dataset(tmp_path / name, **{"target": "kind", **options})


def assert_is_the_clean_table(dataset):
    assert dataset.schema.columns == (Column("mass"), Column("coat", ("fur", "wool")))
    assert dataset.schema.class_names == ("cat", "dog")
    assert_array_equal(dataset.train.inputs(), CODES)
    assert dataset.train.targets.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("name", SAME)
def test_files_as_people_save_them(name, tmp_path):
    assert_is_the_clean_table(load(tmp_path, SAME[name], target=" KIND"[name != "clean" :]))


def test_gzip_parquet_and_data_frames(tmp_path):
    assert_is_the_clean_table(load(tmp_path, gzip.compress(CLEAN.encode()), "T.CSV.GZ"))
    frame = pd.read_csv(tmp_path / "T.CSV.GZ", compression="gzip").set_axis([7, 7, 2, 9])
    frame.astype({"coat": "category"}).to_parquet(tmp_path / "t.parquet")
    assert_is_the_clean_table(load_dataset(tmp_path / "t.parquet", target="kind"))
    assert_is_the_clean_table(load_dataset(frame, target="kind"))


MANY = "mass,kind\n" + "".join(f"{i},{'ab'[i % 2]}\n" for i in range(30))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN, {"target": None}, "`target`.*mass, coat, kind"),
        (CLEAN, {"target": "knd"}, "no target column 'knd'. Did you mean 'kind'"),
        (CLEAN, {"ignore": ["colour"]}, "no column 'colour'"),
        (CLEAN, {"regression": True}, "'cat' in column 'kind', line 2"),
        (CLEAN.replace("coat", "mass "), {}, "duplicate columns: mass"),
        (CLEAN.replace("coat", ""), {}, "Column 2 .* has values, but no name"),
        (CLEAN + "1,fur,cat,9\n", {}, "Line 6 .* has 4 cells"),
        (CLEAN + "1,cat\n", {}, "Line 6 .* has 2 cells"),
        (CLEAN.replace("wool", '"wool'), {}, "quotes from line 3"),
        (CLEAN.replace("1.5", "15%"), {}, "'15%' in column 'mass', line 2"),
        (CLEAN.replace("dog", '"dog'), {}, "quotes from line 3"),
        (MANY + '"30\n",a\n\n31,b\nl7,a\n', {}, "'l7' in column 'mass', line 36"),
        (MANY + '30,"a\n31,"b\n32,a\n', {}, "quotes from line 32"),
        (CLEAN.replace("1.5", "1e99"), {}, "line 2 .* infinite"),
        (MANY.replace("17,", "l7,"), {}, "'l7' in column 'mass', line 19"),
        (MANY.replace(",a", " kg,a").replace(",b", " lb,b"), {}, "'1 lb' in column 'mass'"),
        ('mass,kind\n"1,234",a\n5,b\n', {}, "decimal mark or a thousands"),
        ("mass;kind\n1.234;a\n5;b\n", {}, "decimal mark or a thousands"),
        (CLEAN.replace("fur", "шерсть").encode("cp1251"), {}, "not in UTF-8"),
        (CLEAN.encode("utf-16-le"), {}, "not in UTF-8"),
        (CLEAN.replace("dog", "cat"), {}, "single class"),
        ("mass,kind\n", {}, "no rows"),
        ("\n", {}, "is empty"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], {"name": "t.csv.gz"}, "truncated"),
        (CLEAN, {"name": "t.parquet"}, "truncated or damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_the_cause_is_named(content, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(tmp_path, content, **options)


def test_a_table_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(table_files, "MAX_CELLS", 11)
    with pytest.raises(InputError, match="past the limit"):
        load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("values", "classes"),
    [
        (["1.0", "0", "1", ""], ("0", "1")),
        ([1, -1, 0, 1], ("-1", "0", "1")),
        ([10, 2, 2, 10], ("2", "10")),
        (["None", "Mild", "Mild", "None"], ("Mild", "None")),
        ([3, 4, 5, 5], None),
        ([0, 1, 2, 0.5], None),
    ],
)
def test_the_task_is_inferred(values, classes):
    frame = pd.DataFrame({"x": range(4), "y": values})
    assert load_dataset(frame, target="y").schema.class_names == classes


def test_a_model_reads_columns_by_name(tmp_path):
    schema = load(tmp_path, CLEAN).schema
    (tmp_path / "new.csv").write_text("note,Coat,mass\nx,WOOL,2\ny,scales,\n")
    assert_array_equal(load_inputs(tmp_path / "new.csv", schema).inputs(), [[2, 1], [np.nan, -1]])
    with pytest.raises(InputError, match="'heavy' in column 'mass', row 0"):
        load_inputs(pd.DataFrame({"coat": ["fur"], "mass": ["heavy"]}), schema)
    with pytest.raises(InputError, match=r"no column 'mass'\. Did you mean 'mas'"):
        load_inputs(pd.DataFrame({"coat": ["fur"], "mas": [1]}), schema)
    with pytest.raises(InputError, match="takes a table"):
        load_inputs("digits", schema)


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=5), st.booleans(), st.booleans())
def test_numbers_read_back_in_either_style(values, german, grouped):
    texts = [format(value, ",.2f" if grouped else ".2f") for value in values]
    texts = [t.translate(str.maketrans(",.", ".,")) if german else t for t in texts]
    data = load_dataset(pd.DataFrame({"x": texts, "y": 1.0}), target="y", regression=True)
    (column,) = data.schema.columns
    assert_allclose(data.train.inputs()[:, 0] + column.origin, values, atol=0.0051, rtol=1e-6)


@given(st.lists(st.sampled_from(["Aa", "aa", "AA", "É", " é\xa0", "NA", "", "x "]), min_size=1))
def test_the_layer_codes_text_as_the_reader_does(cells):
    column = Column("gene", ("Aa", "aa", "É"))
    by_hand = {"Aa": 0, "aa": 1, "AA": -1, "É": 2, "é": 2, "NA": np.nan, "": np.nan, "x": -1}
    expected = [by_hand[cell.strip()] for cell in cells]
    assert_array_equal(column.codes([cell.strip() for cell in cells]), expected)
    assert_array_equal(ColumnCodes([column])([np.array(cells, object)])[:, 0], expected)
    assert_array_equal(column.codes(cells_of(column, np.array(expected)).tolist()), expected)


def test_only_training_rows_are_fitted(monkeypatch):
    monkeypatch.setattr(categories, "MAX_CATEGORIES", 2)
    frame = pd.DataFrame({"x": np.arange(40) / 7, "town": list("aaaabbbcdd") * 4, "y": [0, 1] * 20})
    held = load_dataset(frame, target="y").for_training(10, seed=1).validation.rows
    changed = frame.copy()
    changed.loc[held, ["x", "town"]] = [1e6, "secret"]
    first, second = (load_dataset(f, target="y").for_training(10, 1) for f in (frame, changed))
    assert set(second.schema.columns[1].categories) == {"a", "b"}
    assert (second.validation.inputs()[:, 1] == -1).all()
    features = [fit_features(d.train, d.schema, "binned") for d in (first, second)]
    assert features[0] == features[1]


def test_an_outlier_does_not_flatten_its_column():
    data = load_dataset(pd.DataFrame({"x": [*range(100), 1e12], "y": range(101)}), target="y")
    (feature,) = fit_features(data.train, data.schema, "scaled")
    assert (feature.low, feature.fill, feature.high) == (0, 50, 50 + 4 * 90)
    assert feature.scale < 50

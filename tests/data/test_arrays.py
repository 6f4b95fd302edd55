import pickle
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from keras_softtree import InputError
from keras_softtree.data import Schema, load_dataset, load_inputs, load_split, store
from tests.helpers import stripes

CLEAN = stripes(12)
X, Y = CLEAN["x_train"], CLEAN["y_train"]
NAMED = Schema((8, 8, 1), 255, ("ant", "bee", "cat"), 3)


@pytest.fixture
def npz(tmp_path):
    def write(save=np.savez, **arrays):
        save(tmp_path / "data.npz", **arrays)
        return tmp_path / "data.npz"

    return write


@pytest.mark.parametrize(
    "arrays",
    [
        CLEAN,
        {"X_train": X, "Y_Train": Y},
        {"x": X, "y": Y},
        {"x_train": X[..., None].astype(">f8"), "y_train": Y[:, None].astype(float)},
        {"x_train": np.asfortranarray(X), "y_train": np.eye(3)[Y]},
        {"x_train": X, "y_train": Y.astype(str)},
        {"x_train": X, "y_train": Y.astype("S1")},
        {**CLEAN, "notes": np.array([{"never": "opened"}])},
    ],
)
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_arrays_as_people_save_them_give_the_same_data(npz, arrays, save, monkeypatch):
    monkeypatch.setattr(store, "CHUNK_BYTES", 1300)
    monkeypatch.setattr(store, "_MOST_BYTES_IN_MEMORY", 0)
    dataset = load_dataset(npz(save, **arrays))
    assert dataset.schema == Schema((8, 8, 1), 255, ("0", "1", "2"), 3)
    assert_array_equal(dataset.train.inputs(), X[..., None])
    assert_array_equal(dataset.train.targets, Y)
    assert dataset.test is None


def test_labels_keep_their_own_numbers_as_names():
    dataset = load_dataset({"x_train": X, "y_train": np.array([2, 10, 7])[Y]})
    assert dataset.schema.class_names == ("2", "7", "10")
    assert dataset.train.targets[:3].tolist() == [0, 2, 1]


def test_a_model_with_names_takes_numbers_or_names_in_any_case():
    assert_array_equal(load_split(CLEAN, NAMED).targets, Y)
    shouted = np.array(["CAT", "Bee ", "ant"])[Y]
    assert_array_equal(load_split({"x_test": X, "y_test": shouted}, NAMED).targets, 2 - Y)


def with_nan():
    pixels = X.astype(float)
    pixels[7, 2, 2] = np.nan
    return pixels


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x_train": with_nan()}, "NaN or infinite values, first in row 7"),
        ({"x_train": X * 1e300}, "NaN or infinite"),
        ({"x_train": X[:0], "y_train": Y[:0]}, "no rows"),
        ({"x_train": X.astype(str)}, "must hold numbers"),
        ({"x_train": X[:, None]}, "channels first"),
        ({"y_train": Y * 0}, "single class, '0'"),
        ({"y_train": Y - 1}, "label -1 .* outside the classes"),
        ({"y_train": Y + 0.5}, "regression"),
        ({"y_train": np.where(Y, Y, np.nan)}, "NaN"),
        ({"y_train": Y[1:]}, "12 rows"),
        ({"class_names": np.array(["a", "b"])}, "label 2 .* outside the 2 classes"),
        ({"x_test": X, "y_test": Y + 1}, "outside the classes in the test split .*: 3"),
        ({"x_test": X, "y_test": Y + 5}, "outside the classes"),
        ({"x_test": X}, "no y_test"),
        ({"x_test": X[:, :4], "y_test": Y}, r"shape \(4, 8, 1\)"),
        ({"x_test": X / 255, "y_test": Y}, "pixels from 0 to 255"),
    ],
)
def test_bad_arrays_are_explained(npz, change, message):
    with pytest.raises(InputError, match=message):
        load_dataset(npz(**CLEAN | change))


@pytest.mark.parametrize("name", ["x_train", "y_train", "class_names"])
def test_nothing_is_unpickled(npz, name, monkeypatch):
    path = npz(**CLEAN | {name: Y.astype(object)})
    monkeypatch.setattr(pickle, "load", lambda *_, **__: pytest.fail("unpickled"))
    with pytest.raises(InputError, match=f"{name} .* pickled"):
        load_dataset(path)


def test_broken_files_are_named(npz):
    path = npz(**CLEAN)
    whole = path.read_bytes()
    for content in (whole[:500], b"", pickle.dumps(CLEAN), whole[:300] + b"?!" + whole[302:]):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"data\.npz is truncated"):
            load_dataset(path)
    with pytest.raises(InputError, match="It has: images"):
        load_dataset(npz(images=X))


def test_a_header_that_promises_more_than_the_file_holds_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("x.npy", "w") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (10**12, 8, 8)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="shorter than its shape"):
        load_inputs(tmp_path / "a.npz", NAMED)


def test_data_too_large_for_the_disk_is_refused_at_once():
    with pytest.raises(InputError, match="TMPDIR"):
        store.RowStore([], 10**15, (8, 8, 1), np.uint8)


@pytest.mark.parametrize("path", ["./nowhere", "nowhere.npz", "/no/such/place", ""])
def test_a_missing_path_is_named(path):
    with pytest.raises(InputError, match=f"no file or folder '{path}'"):
        load_dataset(path)


def test_the_bundled_digits():
    digits = load_dataset()
    assert (len(digits.train), len(digits.test)) == (1437, 360)
    assert digits.train.inputs().max() == 255


@given(st.lists(st.integers(1, 30), min_size=2, max_size=6), st.floats(0, 1), st.integers(0, 99))
def test_held_out_rows_are_seeded_stratified_and_leave_every_class_a_row(sizes, share, seed):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    split = load_dataset({"x": np.zeros((len(labels), 1)), "y": labels}).train
    count = int(share * len(labels))
    kept, held = split.hold_out(count, seed)
    assert sorted([*kept.rows, *held.rows]) == list(range(len(labels)))
    assert len(held) == min(count, len(labels) - len(sizes))
    assert set(kept.targets) == set(labels)
    assert_array_equal(held.rows, split.hold_out(count, seed)[1].rows)
    shares = np.bincount(held.targets, minlength=len(sizes)) / sizes
    assert (shares.max() - shares <= 1 / np.array(sizes) + 1e-9).all()

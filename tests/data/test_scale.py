"""Pixels on another scale than in training, and labels that could mean two things."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from keras_softtree import InputError
from keras_softtree.data import Schema, load_dataset, load_inputs, load_split
from tests.helpers import stripes, write_class_folders

X, Y = stripes().values()
SCALES = {
    "bytes": lambda x: x,
    "0 to 1": lambda x: x / 255,
    "0 to 16": lambda x: x // 16 + 1,
    "16 bits": lambda x: x.astype(np.uint16) * 257,
    "-1 to 1": lambda x: x / 127.5 - 1,
}


def stored(data):
    return Schema.from_json(json.loads(json.dumps(load_dataset(data).schema.to_json())))


@pytest.mark.parametrize("trained", SCALES)
def test_only_the_training_scale_passes(trained):
    schema, new = stored({"x": SCALES[trained](X), "y": Y}), stripes(seed=1)["x_train"]
    for given, scaled in SCALES.items():
        if given == trained:
            assert len(load_inputs({"x": scaled(new)}, schema)) == 60
            assert len(load_inputs({"x": scaled(new[:1] // 4)}, schema)) == 1
        else:
            with pytest.raises(InputError, match="Scale them like its training data"):
                load_inputs({"x": scaled(new)}, schema)


def test_one_row_flat_pixels_and_older_runs_are_checked_too():
    older = Schema((8, 8, 1), 255, ("a", "b"), 2)
    flat = X.reshape(60, 64) * (255 / 250)
    for schema, rows in (
        (older, (X[:1] - X.mean()) / X.std()),
        (older, X[:1].astype(np.uint16) * 257),
        (stored({"x": flat.round(), "y": Y}), flat[:1] / 255),
        (stored({"x": flat.round() / 255, "y": Y}), flat[:1]),
    ):
        with pytest.raises(InputError, match="Scale them"):
            load_inputs({"x": rows}, schema)


def test_dark_or_noisy_pictures_and_outlying_features_pass():
    schema = stored({"x": X, "y": Y})
    noisy = X + np.random.default_rng(0).normal(0, 25, X.shape)
    for rows in (X[:1] // 200, X * 0, noisy):
        assert len(load_inputs({"x": rows}, schema)) == len(rows)
    assert load_inputs({"x": [[1e6, 0]]}, stored({"x": np.eye(2), "y": [0, 1]})).store.high == 1e6


def test_image_files_are_refused_for_a_model_of_other_pixels(tmp_path):
    Image.fromarray(X[0]).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="not known to be plain grey or colour pixels"):
        load_inputs(tmp_path / "a.png", stored({"x": X // 16, "y": Y}))


def test_numbers_stand_for_names_only_if_training_numbered_them(tmp_path):
    names = np.array(["cat", "ant", "bee"])
    numbered = stored({"x": X, "y": Y, "class_names": names})
    assert_array_equal(load_split({"x": X, "y": Y}, numbered).targets, Y)
    for schema in (stored({"x": X, "y": names[Y]}), stored(write_class_folders(tmp_path))):
        with pytest.raises(InputError, match=r"nothing says which.*class_names"):
            load_split({"x": X, "y": Y}, schema)
        named = load_split({"x": X, "y": Y, "class_names": names}, schema)
        assert named.targets[:3].tolist() == [2, 0, 1]


def test_classes_named_by_other_numbers_are_not_guessed():
    schema = stored({"x": X, "y": Y, "class_names": np.array(["1", "2", "3"])})
    for labels in (Y, Y + 1):
        assert_array_equal(load_split({"x": X, "y": labels}, schema).targets, Y)
    with pytest.raises(InputError, match="nothing says which"):
        load_split({"x": X, "y": Y % 2 + 1}, schema)


@pytest.mark.parametrize(("names", "numbered"), [("bac", True), ("abc", False), ("312", False)])
def test_an_older_record_is_numbered_if_its_names_are_not_sorted(names, numbered):
    record = {"input_shape": [4], "white": None, "class_names": list(names), "outputs": 3}
    assert Schema.from_json(record).numbered_classes is numbered

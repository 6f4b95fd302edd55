"""Which folders are splits, and which are classes."""

import pytest
from PIL import Image

from keras_softtree import InputError
from keras_softtree.data import load_dataset


def tree(root, layout):
    """One image in each folder of a layout such as "train/cat, train/dog"."""
    for folder in layout.split(", "):
        (root / folder).mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4)).save(root / folder / "1.png")
    return root


def pets(*splits):
    return ", ".join(f"{split}/{name}" for split in splits for name in ("cat", "dog"))


@pytest.mark.parametrize(
    ("train", "validation", "test"),
    [
        ("training_set", "validation_set", "test_set"),
        ("Training Data", "Valid", "Testing-Images"),
        ("TrainSet", "dev", "TestSet"),
        ("train2017", "val2017", "test2017"),
        ("seg_train/seg_train", "seg_val", "seg_test/seg_test"),
    ],
)
def test_splits_under_their_usual_names(train, validation, test, tmp_path):
    dataset = load_dataset(tree(tmp_path, f"{pets(train, test)}, {validation}/dog"))
    assert dataset.schema.class_names == ("cat", "dog")
    assert (len(dataset.train), len(dataset.validation), len(dataset.test)) == (2, 1, 2)
    assert dataset.test.name(0).startswith(str(tmp_path / test))


@pytest.mark.parametrize(
    ("layout", "classes"),
    [
        ("bus, train, train/steam", ("bus", "train")),
        ("invalid, valid", ("invalid", "valid")),
        ("contest, strain", ("contest", "strain")),
        ("cat/manx, cat/rex, dog/pug", ("cat", "dog")),
        ("cat/images, dog/images", ("cat", "dog")),
        ("train/test, train/train", ("test", "train")),
        ("train/cat/day, train/cat/night, train/dog/day, train/dog/night", ("cat", "dog")),
        (f"{pets('train')}, test", ("cat", "dog")),
    ],
)
def test_plain_classes(layout, classes, tmp_path):
    assert load_dataset(tree(tmp_path, layout)).schema.class_names == classes


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        (pets("train", "test", "extra"), "not plainly a split or a class: extra"),
        (f"{pets('train')}, bird", "not plainly a split or a class: bird"),
        (pets("learn", "test"), "not plainly a split or a class: learn"),
        (pets("monday", "tuesday"), "classes or splits.*: monday, tuesday"),
        (f"cat, dog, {pets('holdout')}", "classes or splits.*: holdout"),
        (pets("train", "training"), "Both train and training"),
        ("train, test", "no class folders: .*test, .*train"),
        ("train/cat/train, train/cat/test, train/dog", "cat is in the place of a class"),
        (pets("photos/train", "photos/test"), "photos is in the place of a class"),
    ],
)
def test_unclear_folders_are_named(layout, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_dataset(tree(tmp_path, layout))

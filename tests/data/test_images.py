import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from keras_softtree import InputError
from keras_softtree.data import Schema, load_dataset, load_inputs, load_split, pictures
from tests.helpers import write_class_folders

GREY = np.tile(np.linspace(0, 255, 12).astype(np.uint8), (8, 1))
SCHEMA = Schema((8, 12, 1), 255, ("a", "b"), 2)


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return Image.fromarray(np.rot90(GREY)), {"exif": exif, "quality": 100}


def ink_on_nothing():
    return Image.fromarray(np.dstack([GREY * 0, 255 - GREY])), {}


VARIANTS = {
    "grey.png": lambda: (Image.fromarray(GREY), {}),
    "colour.PNG": lambda: (Image.fromarray(GREY).convert("RGB"), {}),
    "palette.png": lambda: (Image.fromarray(GREY).convert("P"), {}),
    "opaque.png": lambda: (Image.fromarray(GREY).convert("RGBA"), {}),
    "ink.png": ink_on_nothing,
    "sixteen bits.png": lambda: (Image.fromarray(GREY.astype(np.uint16) * 257), {}),
    "phone.JPG": turned,
    "print.jpeg": lambda: (Image.fromarray(GREY).convert("CMYK"), {"quality": 100}),
    "large é.bmp": lambda: (Image.fromarray(GREY.repeat(3, 0).repeat(3, 1)), {}),
    "float.tif": lambda: (Image.fromarray(GREY.astype(np.float32) / 255), {}),
    "web.webp": lambda: (Image.fromarray(GREY), {"lossless": True}),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_one_picture_saved_in_many_ways_reads_the_same(name, tmp_path):
    image, options = VARIANTS[name]()
    image.save(tmp_path / name, **options)
    assert_allclose(load_inputs(tmp_path / name, SCHEMA).inputs()[0, ..., 0], GREY, atol=3)


def test_pictures_follow_the_scale_of_the_model(tmp_path):
    Image.fromarray(GREY).save(path := tmp_path / "a.png")
    unit = load_inputs(path, Schema((8, 12, 1), 1, ("a", "b"), 2))
    assert_allclose(unit.inputs()[0, ..., 0], GREY / 255, atol=1e-6)
    with pytest.raises(InputError, match="not known to be plain grey or colour pixels"):
        load_inputs(path, Schema((8, 12, 1), None, ("a", "b"), 2))


def test_stray_files_change_nothing(tmp_path):
    root = write_class_folders(tmp_path)
    clean = load_dataset(root).fingerprint
    for stray in (".DS_Store", "ant/._00000.png", "ant/Thumbs.db", "README.txt", "preview.png"):
        (root / stray).write_bytes(b"junk")
    for folder in ("__MACOSX", ".ipynb_checkpoints", "bee/.thumbnails"):
        write_class_folders(root / folder)
    (root / "empty").mkdir()
    (root / "cat" / "loop").symlink_to(root / "cat")
    assert load_dataset(root).fingerprint == clean


def test_splits_match_classes_by_name_whatever_the_case_or_accent_form(tmp_path):
    write_class_folders(tmp_path / "Train", names=("ant", "café", "zebra"))
    write_class_folders(tmp_path / "TEST", 4, (unicodedata.normalize("NFD", "café"), "Zebra"))
    dataset = load_dataset(tmp_path)
    assert dataset.schema.class_names == ("ant", "café", "zebra")
    assert sorted(dataset.test.targets) == [1, 1, 2, 2]
    assert_array_equal(load_split(tmp_path, dataset.schema).targets, dataset.test.targets)
    write_class_folders(tmp_path / "val", 3, ("ant", "café", "zebra"))
    assert len(load_dataset(tmp_path).validation) == 3


def test_a_class_may_be_called_train(tmp_path):
    names = ("bus", "car", "train")
    assert load_dataset(write_class_folders(tmp_path, names=names)).schema.class_names == names


def test_mixed_pictures_get_the_median_size_and_colour(tmp_path):
    write_class_folders(tmp_path)
    Image.new("RGB", (300, 100), "red").save(tmp_path / "ant" / "wide.jpg")
    assert load_dataset(tmp_path).schema.input_shape == (8, 8, 3)
    assert load_dataset(tmp_path, image_shape=(5, 6)).schema.input_shape == (5, 6, 3)


def test_large_pictures_are_shrunk(tmp_path):
    assert load_dataset(write_class_folders(tmp_path, 3, side=200)).schema.input_shape == (
        96,
        96,
        1,
    )


@pytest.mark.parametrize("keep", [0, 20, 70])
def test_an_unreadable_image_is_named(tmp_path, keep):
    broken = write_class_folders(tmp_path) / "bee" / "00004.png"
    broken.write_bytes(broken.read_bytes()[:keep])
    with pytest.raises(InputError, match=r"Cannot read the image .*00004\.png"):
        load_dataset(tmp_path)


def test_folders_with_nothing_to_learn_are_explained(tmp_path):
    with pytest.raises(InputError, match="no class folders"):
        load_dataset(tmp_path)
    with pytest.raises(InputError, match="single class, 'ant'"):
        load_dataset(write_class_folders(tmp_path, names=("ant",)))


def test_folder_names_are_never_guessed_to_be_class_numbers(tmp_path):
    with pytest.raises(InputError, match=r"outside the classes.*ant, bee, cat"):
        load_split(write_class_folders(tmp_path), Schema((8, 8, 1), 255, ("0", "1", "2"), 3))


def test_a_large_jpeg_is_decoded_small_and_looks_the_same(tmp_path, monkeypatch):
    Image.fromarray(GREY).resize((1200, 800)).save(path := tmp_path / "large.jpg")
    sizes, fit = [], pictures.fit
    monkeypatch.setattr(pictures, "fit", lambda im, shape: sizes.append(im.size) or fit(im, shape))
    quick, full = (load_inputs(path, replace(SCHEMA, jpeg_draft=d)).inputs() for d in (True, False))
    assert sizes == [(150, 100), (1200, 800)]
    assert_allclose(quick, full, atol=1)


@pytest.mark.parametrize(
    ("suffix", "pixels"),
    [
        ("png", GREY.astype(np.uint16)),
        ("tif", GREY.astype(np.int32)),
        ("tif", GREY.astype(np.uint16) * 16),
        ("png", GREY.astype(np.uint16) + 30000),
    ],
    ids=["8 bits in 16", "8 bits in 32", "12 bits in 16", "a narrow band"],
)
def test_deep_pictures_that_would_lose_their_detail_are_refused(suffix, pixels, tmp_path):
    for number in range(20):
        Image.fromarray(pixels).save(tmp_path / f"{number}.{suffix}")
    with pytest.raises(InputError, match=r"0\.\w+ and 19 more like it.*white is unclear"):
        load_inputs(tmp_path, SCHEMA)
    Image.fromarray(GREY.astype(np.uint16) * 257).save(tmp_path / "bright.png")
    assert load_inputs(tmp_path, SCHEMA).inputs()[-1].max() == 255  # The others are just dark.

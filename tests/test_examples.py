import runpy

import keras

from tests.helpers import ROOT, write_class_folders


def example(path):
    return runpy.run_path(str(ROOT / path))["main"]


def test_quickstart(tmp_path):
    assert example("examples/quickstart.py")(tmp_path, epochs=8) < 10
    assert {path.name for path in tmp_path.iterdir()} == {"tree.png", "tree.keras", "tree.tflite"}


def test_regression(tmp_path):
    assert max(example("examples/regression.py")(tmp_path, epochs=30).values()) < 0.15
    assert (tmp_path / "sine.png").stat().st_size > 5000


def test_custom_experts():
    assert example("examples/custom_experts.py")(epochs=10) > 0.95


def test_the_search_of_the_papers_space(tmp_path):
    search = example("tuning/paper_space.py")("digits", tmp_path, epochs=1, max_trials=2)
    (tried,) = (row for row in search.trials if row["trial"] != "defaults")
    assert tried["keep_probability"] in search.space["keep_probability"]


def test_the_search_with_a_stock_tuner(tmp_path):
    best = example("tuning/stock_tuner.py")("digits", tmp_path, epochs=1, max_trials=1)
    assert (best.backbone, best.keep_probability) == ("none", 1)
    assert 1 <= best.depth <= 5


def test_autoencoder(tmp_path):
    errors = example("examples/autoencoder.py")(tmp_path, epochs=25)
    assert errors["trees"] < errors["PCA"]
    assert (tmp_path / "autoencoder.png").stat().st_size > 5000


def test_a_pretrained_backbone_is_frozen_and_then_tuned(tmp_path):
    write_class_folders(tmp_path / "train", rows=192)
    write_class_folders(tmp_path / "test")
    backbone = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Conv2D(16, 8)])
    start = backbone.get_weights()[0]
    errors = example("examples/pretrained.py")(tmp_path, backbone, side=8, epochs=(5, 5))
    assert max(errors.values()) < 10
    assert (backbone.get_weights()[0] != start).any()

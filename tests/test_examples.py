import runpy

from tests.helpers import ROOT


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
    search = example("tuning/paper_space.py")("digits", tmp_path, epochs=1, max_trials=1)
    assert search.best.settings["keep_probability"] in search.space["keep_probability"]


def test_the_search_with_a_stock_tuner(tmp_path):
    best = example("tuning/stock_tuner.py")("digits", tmp_path, epochs=1, max_trials=1)
    assert (best.backbone, best.keep_probability) == ("none", 1)
    assert 1 <= best.depth <= 5

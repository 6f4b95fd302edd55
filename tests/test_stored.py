"""What a release stored opens in every later one. Never rebuild these files to make a test pass."""

import json
import shutil

import numpy as np
import pytest

from keras_softtree.inference import evaluate, open_model
from keras_softtree.runs import Run
from keras_softtree.search import Search
from tests.helpers import ROOT, softtree

FASHION = ROOT / "saved_models" / "fashion_mnist"
STORED = ROOT / "tests" / "stored"


def drawings():
    """Two legs, and a box."""
    images = np.zeros((2, 28, 28, 1), "float32")
    images[0, :, 9:13] = images[0, :, 15:19] = images[0, :9, 9:19] = images[1, 8:24, 2:26] = 200
    return images


@pytest.mark.parametrize("name", ["run", "serving", "model.tflite"])
def test_the_pretrained_tree_gives_the_answers_that_it_gave(name):
    model = open_model(FASHION / name)
    outputs = model(drawings()).outputs
    assert [model.schema.class_names[k] for k in outputs.argmax(axis=1)] == ["Trouser", "Bag"]
    expected = json.loads((STORED / "fashion_mnist_outputs.json").read_text())
    np.testing.assert_allclose(np.log(outputs), expected, atol=1e-2)


def test_the_pretrained_run_is_whole_and_small():
    run = Run(FASHION / "run")
    assert len(run.history) == run.settings["epochs"]
    assert run.metrics["weights"] == run.model.count_params()
    assert sum(path.stat().st_size for path in FASHION.rglob("*") if path.is_file()) < 5_000_000


def test_a_stored_search_opens_and_resumes(tmp_path):
    search = Search(shutil.copytree(STORED / "search", tmp_path / "search"))
    before = search.trials
    assert [row["rank"] for row in before] == [1]
    assert evaluate(search.best, "digits") == pytest.approx(search.best.metrics["test"], rel=1e-4)
    assert softtree("tune", "--out", search.path, "--resume", "--max-trials", 2).exit_code == 0
    assert len(search.trials) == 2
    assert before[0]["seconds"] in [row["seconds"] for row in search.trials]

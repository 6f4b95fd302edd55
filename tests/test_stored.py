"""What a release stored opens in every later one. Never rebuild these files to make a test pass."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from keras_softtree.inference import evaluate, open_model, predict
from keras_softtree.runs import Run
from keras_softtree.search import Search
from keras_softtree.training import Settings, recipes, train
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


def test_the_pretrained_run_has_the_default_recipe():
    """If the recipe moves on, keep this run under `tests/stored`, and train a new one."""
    run = Run(FASHION / "run")
    dataset = SimpleNamespace(schema=run.schema, train=range(60_000), validation=None)
    today = recipes.resolve(Settings(seed=1), dataset, 1).to_json()
    assert run.settings == {name: today[name] for name in run.settings}


@pytest.mark.parametrize("name", ["forest", "xgboost", "serving", "cart.tflite"])
def test_stored_table_models_give_the_answers_that_they_gave(name):
    rows = pd.DataFrame({"mass (kg)": [2.5, 21, 3], "coat": ["feathers", "", "fur"], "age": None})
    found = list(predict(STORED / "pets" / name, rows))
    expected = json.loads((STORED / "pets" / "probabilities.json").read_text())[name]
    assert [row["prediction"] for row in found] == ["bird", "dog", "cat"]
    assert [row["probability"] for row in found] == pytest.approx(expected, abs=1e-4)


def test_a_run_of_format_one_resumes_with_what_the_recipe_chose_then(tmp_path):
    run = Run(shutil.copytree(STORED / "search" / "best", tmp_path / "run"))
    assert run.record["format_version"] == 1
    (run.path / "model.keras").unlink()
    resumed = train("digits", run, Settings(backbone=run.settings["backbone"]), resume=True)
    assert resumed.model.layers[-1].depth == run.settings["depth"]


def test_a_stored_search_opens_and_resumes(tmp_path):
    search = Search(shutil.copytree(STORED / "search", tmp_path / "search"))
    before = search.trials
    assert [row["rank"] for row in before] == [1]
    assert evaluate(search.best, "digits") == pytest.approx(search.best.metrics["test"], rel=1e-4)
    assert softtree("tune", "--out", search.path, "--resume", "--max-trials", 2).exit_code == 0
    assert len(search.trials) == 2
    assert before[0]["seconds"] in [row["seconds"] for row in search.trials]

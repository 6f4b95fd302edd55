"""The commands on a plain `.keras` file that a user trained with `fit`."""

import json
import shutil

import keras
import numpy as np
import pytest

from keras_softtree import InputError, Readable, SoftTree
from keras_softtree.inference import evaluate, predict
from tests.helpers import (
    array,
    assert_one_message,
    randomise,
    softtree,
    stripes,
    write_class_folders,
)

SPARSE = "sparse_categorical_crossentropy"
ONE_LOGIT = keras.losses.BinaryCrossentropy(from_logits=True)
LOGITS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def save(path, head, loss=None, scale=1 / 255):
    front = [keras.Input((8, 8, 1)), keras.layers.Rescaling(scale), keras.layers.Flatten()]
    model = randomise(keras.Sequential([*front, head]), scale=0.3)
    if loss is not None:
        model.compile("adam", loss)
    model.save(path)
    return model


@pytest.mark.parametrize(
    ("head", "loss", "probabilities"),
    [
        ({"num_classes": 3}, None, lambda outputs: outputs),
        ({"units": 3}, LOGITS, lambda outputs: array(keras.ops.softmax(outputs))),
        ({"num_classes": 3}, LOGITS, lambda outputs: outputs),
        ({"units": 3, "activation": "sigmoid"}, SPARSE, lambda s: s / s.sum(1, keepdims=True)),
        ({"units": 1, "activation": "sigmoid"}, ONE_LOGIT, lambda yes: np.c_[1 - yes, yes]),
        ({"units": 1, "activation": "sigmoid"}, None, lambda yes: np.c_[1 - yes, yes]),
        (
            {"units": 1},
            ONE_LOGIT,
            lambda logit: 1 / (1 + np.exp(np.c_[logit, -logit])),
        ),
    ],
)
def test_each_command_takes_a_classifier(head, loss, probabilities, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = save("m.keras", SoftTree(depth=2, linear_leaves=True, **head), loss)
    classes = max(2, model.output_shape[-1])
    np.savez("data.npz", **(data := stripes(30, classes=classes)))
    expected = probabilities(array(model(data["x_train"][..., None])))
    entropy = -np.log(expected[np.arange(30), data["y_train"]]).mean()

    assert softtree("export", "m.keras", "--format", "tflite", "--out", "m.tflite").exit_code == 0
    for name in ("m.keras", "m.tflite"):
        figures = json.loads(softtree("evaluate", name, "data.npz", "--json").stdout)
        assert figures["cross_entropy"] == pytest.approx(entropy, rel=1e-4)
    found = [row["probability"] for row in predict("m.keras", "data.npz")]
    assert found == pytest.approx(expected.max(axis=1), abs=1e-5)
    assert "entropy" in softtree("explain", "m.keras", "data.npz").stdout
    assert softtree("explain", "m.keras", "data.npz", "--out", "r.html").exit_code == 0


def test_a_sigmoid_with_a_regression_loss_is_regression(tmp_path):
    save(path := tmp_path / "m.keras", keras.layers.Dense(1, "sigmoid"), "mse")
    assert "rmse" in evaluate(path, stripes() | {"y_train": np.linspace(0, 1, 60)})


def test_what_the_file_does_not_say_is_asked_for(tmp_path):
    photos, path = write_class_folders(tmp_path / "photos"), tmp_path / "m.keras"
    save(path, keras.layers.Dense(3, "softmax"), scale=0.01)
    assert_one_message(softtree("evaluate", path, photos), "--white 255")
    assert_one_message(softtree("evaluate", path, photos, "--white", 255), "--class-names")
    options = ["--white", 255, "--class-names", "ant,bee,cat", "--json"]
    figures = json.loads(softtree("evaluate", path, photos, *options).stdout)
    assert figures["confusion"] == evaluate(path, stripes(18))["confusion"]
    assert_one_message(softtree("predict", path, photos, "--class-names", "a,b"), "2 class names")


def test_a_runs_model_file_knows_what_its_run_knows(digits_run, tmp_path):
    assert evaluate(digits_run.path / "model.keras", "digits") == evaluate(digits_run, "digits")
    alone = shutil.copy(digits_run.path / "model.keras", tmp_path)
    assert evaluate(alone, "digits") == evaluate(digits_run, "digits")


def test_a_file_that_would_run_code_is_refused(tmp_path):
    save(path := tmp_path / "m.keras", keras.layers.Lambda(lambda x: x))
    with pytest.raises(InputError, match="Cannot load"):
        evaluate(path, stripes())


def test_a_loss_that_is_python_code_is_not_run(tmp_path):
    with pytest.warns(UserWarning, match="lambda"):
        save(path := tmp_path / "m.keras", keras.layers.Dense(3, "softmax"), lambda y, p: 1 / 0)
    assert evaluate(path, stripes())["rows"] == 60


def test_a_softmax_layer_is_not_applied_twice(tmp_path):
    model = save(path := tmp_path / "m.keras", keras.layers.Softmax(), LOGITS)
    found = [row["probability"] for row in predict(path, stripes(4))]
    assert found == pytest.approx(array(model(stripes(4)["x_train"][..., None])).max(1), abs=1e-5)


def test_the_file_of_a_readable_model_scores_as_the_model_does(tmp_path):
    model = Readable(save(path := tmp_path / "m.keras", SoftTree(depth=2, units=1)))
    model.compile("adam", ONE_LOGIT)
    model.save(path)
    figures = evaluate(path, stripes(classes=2))
    assert "roc_auc" in figures
    assert figures == evaluate(model, stripes(classes=2))

import functools
import json
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from PIL import Image

from keras_softtree import InputError, SoftTree
from keras_softtree.data import Schema, load_dataset
from keras_softtree.runs import Run
from keras_softtree.scoring.keras_predictor import KerasPredictor
from keras_softtree.training import Settings, train
from tests.helpers import array, assert_same_weights, normal, stripes, write_class_folders

TINY = Settings(backbone="none", depth=2, epochs=2)


def test_a_run_holds_what_the_docs_say(digits_run):
    names = {path.name for path in digits_run.path.iterdir()} - {".lock"}
    assert names == {
        "model.keras",
        "run.json",
        "metrics.json",
        "history.csv",
        "curves.png",
        "rows.npz",
    }
    record = json.loads((digits_run.path / "run.json").read_text())
    assert (record["format_version"], record["versions"]["keras"]) == (6, keras.__version__)
    assert record["schema"]["class_names"] == list("0123456789")
    assert {name for name, value in record["settings"].items() if value is None} == {
        "image_size",
        *("target", "date_order", "decimal", "test", "time"),
        "teacher",
        *("hidden_units", "num_trees", "feature_fraction", "row_fraction"),  # Of other heads.
        *("gates", "max_terms", "loss", "quantile"),
        "depth",  # The hierarchy gives the shape.
    }
    assert [row["epoch"] for row in digits_run.history] == list(range(1, 9))
    with Image.open(digits_run.path / "curves.png") as curves:
        assert curves.size == (900, 342)


def test_the_curves_and_the_logs_show_the_history(tmp_path, monkeypatch):
    drawn, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda *a, **k: drawn.append(a[0]) or save(*a, **k))
    history = train(stripes(), tmp_path, replace(TINY, epochs=3), tensorboard=True).history
    lines = [list(line.get_ydata()) for axes in drawn[0].axes for line in axes.lines]
    names = ("loss", "error_percent", "validation_error_percent")
    assert lines == [[row[name] for row in history] for name in names]
    logged = {
        event.step: float(tf.make_ndarray(value.tensor))
        for record in tf.data.TFRecordDataset(list(map(str, tmp_path.glob("tensorboard/*"))))
        for event in [tf.compat.v1.Event.FromString(record.numpy())]
        for value in event.summary.value
        if value.tag == "loss"
    }
    assert logged == pytest.approx({row["epoch"]: row["loss"] for row in history})


def test_the_model_is_flat_and_takes_raw_pixels(digits_run):
    model, test = digits_run.model, load_dataset().test
    assert isinstance(model.layers[-1], SoftTree)
    assert not any(isinstance(layer, keras.Model) for layer in model.layers)
    error = 100 * (array(model(test.inputs())).argmax(axis=1) != test.targets).mean()
    assert error == pytest.approx(digits_run.metrics["test"]["error_percent"])
    assert error < 5
    assert digits_run.metrics["test"]["purity_percent"] > 85


def test_the_seed_decides_the_model(tmp_path):
    settings = Settings(depth=2, z_dim=8, epochs=2, keep_probability=0.5, shift=1)
    first, second = (train(stripes(), tmp_path / name, settings).model for name in "ab")
    assert_same_weights(first, second)
    other = train(stripes(), tmp_path / "c", replace(settings, seed=1)).model
    assert (array(other.weights[0]) != array(first.weights[0])).all()


@pytest.mark.parametrize(
    "change",
    [
        {"head": "mlp", "depth": None},
        {"leaves": "constant"},
        {"recipe": "paper", "backbone": "conv", "batch_size": 8},
        {"backbone": "conv", "mixed_precision": True},
    ],
    ids=str,
)
def test_other_models_learn(change, tmp_path):
    seen = []
    spy = keras.callbacks.LambdaCallback(on_train_end=lambda _: seen.extend(spy.model.layers[2:]))
    settings = replace(TINY, **{"epochs": 12, "batch_size": 16, **change})
    run = train(stripes(90), tmp_path, settings, callbacks=[spy])
    assert run.metrics["validation"]["error_percent"] == 0
    assert seen[0].compute_dtype == ("bfloat16" if settings.mixed_precision else "float32")
    assert {layer.compute_dtype for layer in run.model.layers} == {"float32"}


@pytest.fixture(scope="module")
def tree_with(tmp_path_factory):
    """Trains a tree that has no term, penalty or annealing but those that are asked for."""
    bare = replace(
        TINY, epochs=12, batch_size=16, leaves="constant", information_gain=0, path_loss=0
    )

    @functools.cache
    def trained(**change):
        run = train(stripes(90), tmp_path_factory.mktemp("run"), replace(bare, **change))
        return run.model

    return trained


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_a_penalty_shrinks_the_gates(penalty, tree_with):
    sizes = [
        np.abs(m.layers[-1].gates.kernel).mean() for m in (tree_with(**{penalty: 1}), tree_with())
    ]
    assert sizes[0] < 0.2 * sizes[1]


def test_leaf_balance_evens_out_the_leaves(tree_with):
    def rarest_leaf(model):
        features = keras.Model(model.input, model.layers[-1].input)(
            stripes(90)["x_train"][..., None]
        )
        return array(model.layers[-1].leaf_probabilities(features)).mean(axis=0).min()

    assert rarest_leaf(tree_with(leaf_balance=20)) > rarest_leaf(tree_with()) + 0.05


def test_the_final_temperature_scales_the_gates(tree_with):
    still = {"learning_rate": 1e-9}
    cold, warm = (
        tree_with(**still, final_temperature=t).layers[-1].gates.kernel for t in (0.25, 1)
    )
    assert_allclose(array(cold), 4 * array(warm), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("kind", [{"num_classes": 3}, {"units": 3}], ids=str)
def test_scoring_gets_the_same_two_answers_under_either_routing(kind):
    tree = SoftTree(depth=5, linear_leaves=True, seed=0, **kind)
    model, x = keras.Sequential([keras.Input((4,)), tree]), normal(20, 4)
    schema = Schema((4,), None, None, 3)
    soft, hard = (KerasPredictor(model, schema, routing)(x) for routing in ("soft", "hard"))
    assert_allclose(soft.one_path, hard.outputs, atol=1e-6)
    assert_allclose(hard.mixture, soft.outputs, atol=1e-6)
    assert np.abs(soft.outputs - hard.outputs).max() > 0.1


@pytest.mark.parametrize("change", [{}, {"leaves": "constant"}, {"head": "mlp"}], ids=str)
def test_regression_answers_in_the_units_of_its_targets(change, tmp_path):
    x = normal(400, 2) * [1000, 1e-3] + 50
    y = np.stack([5e5 + 30 * x[:, 0], (x[:, 1] - 50) * 10], axis=1)
    settings = Settings(task="regression", epochs=40, **change)
    run = train({"x_train": x, "y_train": y}, tmp_path, settings)
    errors = np.sqrt(np.square(array(run.model(x)) - y).mean(axis=0))
    assert (errors < 0.3 * y.std(axis=0)).all()
    assert run.metrics["validation"]["rmse"] < 0.3 * y[:, 0].std()


def test_any_keras_model_is_a_backbone_and_is_left_as_it_was(tmp_path):
    layers = [keras.layers.Rescaling(1 / 255), keras.layers.Conv2D(4, 3, trainable=False)]
    backbone = keras.Sequential([keras.Input((12, 12, 3)), *layers, keras.layers.Conv2D(4, 3)])
    before = backbone.get_weights()
    data = write_class_folders(tmp_path / "data")
    run = train(data, tmp_path / "run", replace(TINY, backbone=backbone))
    assert run.schema.input_shape == (12, 12, 3)
    after = run.model.get_layer("backbone").get_weights()
    assert (after[0] == before[0]).all()
    assert (after[2] != before[2]).any()
    assert (backbone.get_weights()[2] == before[2]).all()


def test_a_run_can_teach_another(digits_run, tmp_path):
    """The labels are shuffled, so all that the student learns comes from the teacher."""
    digits = load_dataset()
    labels = np.random.default_rng(0).permutation(digits.train.targets)
    data = replace(digits, train=replace(digits.train, targets=labels))
    run = train(data, tmp_path / "a", replace(TINY, teacher=digits_run.path, distillation=20))
    assert run.metrics["test"]["error_percent"] < 25
    with pytest.raises(InputError, match="other inputs or classes"):
        train(stripes(), tmp_path / "c", replace(TINY, teacher=digits_run.path))


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_teacher_that_is_worse_is_left_behind(task, tmp_path, capsys):
    """It always gives one wrong answer."""
    data, last = stripes(300), (3, "softmax") if task == "classification" else (1,)
    teacher = keras.Sequential([keras.Input((8, 8, 1)), keras.layers.Flatten()])
    teacher.add(keras.layers.Dense(*last, kernel_initializer="zeros"))
    teacher.layers[-1].bias.assign([4.0, 0, 0][: last[0]])
    settings = Settings(task=task, backbone="none", head="mlp", epochs=6, teacher=teacher)
    run = train(data, tmp_path, replace(settings, distillation=0.3, validation_fraction=0.3))
    assert capsys.readouterr().err.count("beats its teacher") == 1
    figures = run.metrics["validation"]
    assert figures.get("cross_entropy", figures.get("rmse")) < 0.2


def test_two_rows_train(tmp_path):
    data = stripes(2, classes=2)
    run = train(data, tmp_path, replace(TINY, epochs=30))
    assert (array(run.model(data["x_train"][..., None])).diagonal() > 0.9).all()


def lambda_backbone():
    return keras.Sequential([keras.Input((8, 8, 1)), keras.layers.Lambda(lambda x: x)])


@pytest.mark.parametrize(
    ("data", "change", "message"),
    [
        (stripes(side=3), {"backbone": "conv"}, "at least 4x4"),
        ({"x": normal(9, 5), "y": np.arange(9) % 2}, {"backbone": "wrn-28-1"}, r"shape \(5,\)"),
        (stripes(), {"depth": 10, "memory_limit_gb": 0.004}, "memory limit of 0.004 GB"),
        (stripes(4, side=2048), {"backbone": "conv"}, "conv backbone needs about 13.4 GB"),
        (stripes(), {"backbone": "resnet"}, "wrn-28-2"),
        (stripes(), {"backbone": "nowhere.keras"}, "no file"),
        (stripes(), {"backbone": lambda_backbone}, "Cannot load"),
        (stripes(), {"epochs": 0}, "at least 1"),
    ],
)
def test_mistakes_are_found_before_anything_is_written(data, change, message, tmp_path):
    change = {name: value() if callable(value) else value for name, value in change.items()}
    with pytest.raises(InputError, match=message):
        train(data, tmp_path / "run", replace(TINY, **change))
    assert not (tmp_path / "run").exists()


def test_a_nan_loss_stops_the_run_and_saves_no_model(tmp_path):
    with pytest.raises(InputError, match="NaN"):
        train(stripes(), tmp_path, replace(TINY, learning_rate=1e30, epochs=5))
    with pytest.raises(InputError, match="has not finished"):
        _ = Run(tmp_path).model


def test_nothing_is_overwritten_unasked(tmp_path):
    train(stripes(), tmp_path, TINY)
    (tmp_path / "notes.txt").write_text("mine")
    model = (tmp_path / "model.keras").read_bytes()
    with pytest.raises(InputError, match="already holds a run"):
        train(stripes(), tmp_path, TINY)
    with pytest.raises(InputError, match="single class"):
        train(stripes(classes=1), tmp_path, TINY, overwrite=True)
    assert (tmp_path / "model.keras").read_bytes() == model
    assert train(stripes(), tmp_path, replace(TINY, depth=1), overwrite=True).settings["depth"] == 1
    assert (tmp_path / "notes.txt").read_text() == "mine"
    (tmp_path / "run.json").write_text('{"of": "another program"}')
    with pytest.raises(InputError, match="not of a run"):
        train(stripes(), tmp_path, TINY, overwrite=True)
    (tmp_path / "run.json").unlink()
    with pytest.raises(InputError, match="holds other files"):
        train(stripes(), tmp_path, TINY, overwrite=True)


def test_label_smoothing_sets_the_probability_that_training_ends_at(tmp_path):
    data = {"x": np.eye(3)[np.arange(90) % 3], "y": np.arange(90) % 3}
    settings = Settings(head="mlp", hidden_units=0, label_smoothing=0.3, weight_decay=0, epochs=60)
    outputs = array(train(data, tmp_path, settings).model(np.eye(3)))
    assert_allclose(outputs, 0.1 + 0.7 * np.eye(3), atol=0.01)


def test_min_leaf_rows_keeps_cart_from_isolating_a_row(tmp_path):
    data = {"x": np.arange(20.0)[:, None], "y": [1] + [0] * 19}
    settings = Settings(head="cart", min_leaf_rows=4, validation_fraction=0)
    assert_allclose(array(train(data, tmp_path, settings).model(data["x"][:1])), [[0.75, 0.25]])


def test_validation_rows_keep_their_own_weights_in_the_final_figures(tmp_path):
    data = load_dataset({"x": np.zeros((8, 1)), "y": [0] * 6 + [1] * 2})
    held = replace(data.train.subset([0, 7]), weights=np.array([3.0, 1.0]))
    run = train(replace(data, validation=held), tmp_path, Settings(head="cart"))
    assert run.metrics["validation"]["error_percent"] == 25

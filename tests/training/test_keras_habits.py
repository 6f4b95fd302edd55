"""`train` with Keras callbacks, a loss of one's own, and `tf.data`."""

from dataclasses import replace

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import callbacks, losses
from numpy.testing import assert_allclose, assert_array_equal

from keras_softtree import InputError
from keras_softtree.data import load_dataset
from keras_softtree.inference import evaluate, predict
from keras_softtree.training import Settings, train
from tests.helpers import array, assert_same_weights, normal, stripes, write_class_folders

DATA = stripes(90)
X, Y = DATA["x_train"], DATA["y_train"]
TINY = Settings(backbone="none", depth=2, epochs=3, batch_size=27, dropout=0)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return train(DATA, tmp_path_factory.mktemp("plain"), TINY)


def test_callbacks_hear_what_fit_tells_them_and_change_nothing(plain, tmp_path):
    def listener(heard):
        return callbacks.LambdaCallback(
            on_train_begin=lambda logs: heard.append("begin"),
            on_epoch_begin=lambda epoch, logs: heard.append(f"epoch {epoch}"),
            on_train_batch_end=lambda batch, logs: heard.append(f"batch {batch}"),
            on_epoch_end=lambda epoch, logs: heard.append(f"end of epoch {epoch}"),
            on_train_end=lambda logs: heard.append("end"),
        )

    ours, theirs, history = [], [], callbacks.History()
    run = train(DATA, tmp_path, TINY, callbacks=[listener(ours), history])
    dense = keras.Sequential([keras.layers.Dense(1)])
    dense.compile("sgd", "mse")
    dense.fit(normal(81, 1), normal(81, 1), 27, 3, verbose=0, callbacks=[listener(theirs)])
    assert ours == theirs
    assert history.history["loss"] == [row["loss"] for row in run.history]
    assert history.history["val_loss"][-1] == run.metrics["validation"]["cross_entropy"]
    assert_same_weights(run.model, plain.model, 1e-6)


def test_early_stopping_ends_the_run_and_its_best_weights_are_saved(tmp_path):
    noise = pd.DataFrame(normal(120, 21)).add_prefix("c") * 100 + 1000
    stopper = callbacks.EarlyStopping(patience=2, restore_best_weights=True)
    best = callbacks.ModelCheckpoint(tmp_path / "best.keras", "val_rmse", save_best_only=True)
    settings = Settings(target="c0", head="mlp", epochs=50, validation_fraction=0.3)
    run = train(noise, tmp_path / "run", settings, callbacks=[stopper, best])
    scores = [row["validation_rmse"] for row in run.history]
    assert len(scores) == np.argmin(scores) + 3 < 50
    assert run.metrics["validation"]["rmse"] == pytest.approx(min(scores))
    # The checkpoint takes columns, and answers in the targets' units, as the run does.
    assert not keras.saving.load_model(tmp_path / "best.keras").compiled
    found = evaluate(tmp_path / "best.keras", noise, target="c0")["rmse"]
    assert found == pytest.approx(evaluate(run, noise, all_rows=True)["rmse"], rel=1e-5)


def test_a_callback_can_stop_within_an_epoch_and_watch_the_accuracy(tmp_path):
    class Stop(callbacks.Callback):
        def on_train_batch_end(self, batch, logs):
            self.model.stop_training = int(self.model.optimizer.iterations) == 4

    watcher = callbacks.EarlyStopping("val_accuracy", patience=9)
    run = train(DATA, tmp_path, TINY, callbacks=[Stop(), watcher])
    assert [row["epoch"] for row in run.history] == [1, 2]
    assert watcher.best == 1 - min(row["validation_error_percent"] for row in run.history) / 100


@pytest.mark.parametrize("replicas", [1, 2])
def test_a_scheduler_takes_the_place_of_the_recipes_schedule(replicas, tmp_path):
    halve = callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2)
    run = train(
        DATA, tmp_path, replace(TINY, learning_rate=0.08, replicas=replicas), callbacks=halve
    )
    assert_allclose([row["learning_rate"] for row in run.history], [0.04, 0.02, 0.01], rtol=1e-6)


@pytest.mark.parametrize(
    "loss", ["sparse_categorical_crossentropy", losses.CategoricalCrossentropy()]
)
def test_cross_entropy_in_either_form_is_the_default(loss, plain, tmp_path):
    assert_same_weights(train(DATA, tmp_path, TINY, loss=loss).model, plain.model, 1e-5)


@pytest.mark.parametrize("head", ["tree", "forest", "mlp"])
def test_a_regression_loss_sees_the_targets_in_their_own_units(head, tmp_path):
    """The relative error is least at the weighted median: 1000. Squared error would give 3000."""
    data = {"x": np.zeros((90, 1)), "y": np.tile([1000.0, 3000, 5000], 30)}
    settings = Settings(task="regression", head=head, epochs=60, weight_decay=0, batch_size=90)
    run = train(data, tmp_path, replace(settings, learning_rate=0.1), loss="mape")
    assert float(run.model(data["x"][:1])[0, 0]) == pytest.approx(1000, abs=150)
    assert run.history[-1]["validation_loss"] < 70


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"loss": "nonsense"}, "nonsense"),
        ({}, {"loss": losses.CategoricalCrossentropy(from_logits=True)}, "from_logits=False"),
        ({"label_smoothing": 0.1}, {"loss": losses.SparseCategoricalCrossentropy()}, "one-hot"),
        ({}, {"loss": losses.KLDivergence(reduction=None)}, "one number"),
        ({"task": "regression"}, {"loss": "poisson"}, "can go negative"),
        (
            {"task": "regression"},
            {"callbacks": [callbacks.ModelCheckpoint("unused.weights.h5", save_weights_only=True)]},
            "write a .keras file",
        ),
        ({}, {"callbacks": [print]}, "Keras callbacks"),
        ({}, {"callbacks": [callbacks.BackupAndRestore("unused")]}, "resume=True"),
        (None, {"loss": "mse"}, "takes no callbacks and no loss"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(change, options, message, tmp_path):
    settings = Settings(head="cart") if change is None else replace(TINY, **change)
    with pytest.raises(InputError, match=message):
        train(DATA, tmp_path / "run", settings, **options)
    assert not (tmp_path / "run").exists()


def test_a_run_is_not_resumed_with_another_loss(plain):
    with pytest.raises(InputError, match="loss was None and is now 'kl_divergence'"):
        train(DATA, plain, resume=True, loss="kl_divergence")


@pytest.mark.parametrize(
    "shape",
    [
        lambda rows: rows,
        lambda rows: rows.batch(7).prefetch(1),
        lambda rows: rows.batch(9, drop_remainder=True),
        lambda rows: rows.map(lambda x, y: (x, tf.one_hot(y, 3))).filter(lambda x, y: True),
    ],
    ids=["rows", "batches", "full batches", "one-hot, of unknown length"],
)
@pytest.mark.filterwarnings("ignore:.*AutoGraph")
def test_a_tf_dataset_is_the_same_data_as_its_arrays(shape):
    rows = shape(tf.data.Dataset.from_tensor_slices((X, Y)))
    assert load_dataset(rows).fingerprint == load_dataset(DATA).fingerprint


def test_a_shuffled_tf_dataset_trains_resumes_and_is_scored(plain, tmp_path):
    rows = tf.data.Dataset.from_tensor_slices((X, Y))
    splits = {"train": rows.shuffle(90).batch(16), "validation": rows.take(12)}
    run = train(splits, tmp_path, TINY)
    figures = evaluate(run, splits["train"], all_rows=True)
    assert (run.metrics["validation"]["rows"], figures["rows"]) == (12, 90)
    assert (figures["error_percent"], figures["split"]) == (0, "training")
    assert train(splits, tmp_path, resume=True).metrics == run.metrics
    found = [
        int(row["prediction"]) for row in predict(plain, tf.data.Dataset.from_tensor_slices(X))
    ]
    assert_array_equal(found, array(plain.model(X[..., None])).argmax(axis=1))


def test_keras_image_loader_brings_its_class_names(tmp_path):
    rows = keras.utils.image_dataset_from_directory(
        write_class_folders(tmp_path), image_size=(8, 8)
    )
    schema = load_dataset(rows).schema
    assert (schema.class_names, schema.takes_pictures) == (("ant", "bee", "cat"), True)


def test_random_augmentation_in_a_tf_dataset_is_pointed_out(capsys):
    noisy = tf.data.Dataset.random(rerandomize_each_iteration=True).take(9)
    load_dataset(tf.data.Dataset.zip(noisy, tf.data.Dataset.from_tensor_slices(Y[:9])))
    assert "only one pass is used" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda new: new((X, Y)).repeat(), "never ends"),
        (lambda new: new((X, Y)).take(0), "no rows"),
        (lambda new: new(X), r"must give \(x, y\)"),
        (lambda new: new((X, Y, Y)), "no sample weights"),
        (lambda new: new(({"a": X}, Y)), "two dense tensors"),
        (lambda new: new((["a", "b"], [0, 1])), "rows of numbers"),
        (lambda new: {"training": new((X, Y))}, "train, validation, test"),
        (lambda new: (X, Y), "Cannot use tuple"),
    ],
)
def test_an_unusable_tf_dataset_is_named(make, message):
    with pytest.raises(InputError, match=message):
        load_dataset(make(tf.data.Dataset.from_tensor_slices))


def test_rows_with_as_many_classes_as_lines_are_not_taken_for_batches():
    rows = tf.data.Dataset.from_tensor_slices((X, np.eye(8)[np.arange(90) % 8]))
    schema = load_dataset(rows).schema
    assert (schema.input_shape, schema.outputs) == ((8, 8, 1), 8)

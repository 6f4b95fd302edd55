from dataclasses import replace

import keras
import numpy as np
import pytest

from keras_softtree import InputError, Readable, SoftTree
from keras_softtree.data import load_dataset
from keras_softtree.inference import evaluate
from keras_softtree.models import backbones
from keras_softtree.trainers import batches
from keras_softtree.training import Settings, choose_devices, train
from keras_softtree.training.preparing import prepare
from keras_softtree.training.resolving import resolve
from tests.helpers import array, assert_same_weights, normal, randomise, stripes

CONV = Settings(depth=3, z_dim=8, epochs=1, batch_size=32, keep_probability=0.5, dropout=0)


@pytest.mark.parametrize(
    "change",
    [
        {"leaf_balance": 0.5, "l2": 0.01, "shift": 2, "flip": True},
        {"recipe": "paper", "backbone": "wrn-28-1", "weight_decay": 0.01, "information_gain": 1},
        {"backbone": "none", "z_dim": None},
    ],
    ids=["default", "paper", "shared steps"],
)
def test_one_step_on_two_replicas_equals_one_on_a_single_device(change, monkeypatch):
    monkeypatch.setattr(batches, "_BLOCK_BYTES", 0)
    monkeypatch.setattr(backbones, "_BLOCKS_PER_GROUP", 1)  # Replicas are slow to trace.
    dataset, stepped = load_dataset(stripes(64)), []
    for replicas in (1, 2):
        learner = prepare(
            dataset, replace(CONV, replicas=replicas, validation_fraction=0, **change)
        ).learner
        start = learner.model().trainable_weights[0].numpy()
        steps, loss = next(learner.take_steps(0))
        assert steps == 1
        stepped.append((learner.model(), loss))
        assert np.abs(learner.model().trainable_weights[0].numpy() - start).max() > 1e-4
    assert_same_weights(stepped[0][0], stepped[1][0], 1e-5)
    np.testing.assert_allclose(stepped[0][1], stepped[1][1], rtol=1e-5)


@pytest.mark.parametrize("rows", [143, 321, 357])
def test_any_number_of_rows_trains_and_each_is_scored_once(rows, tmp_path):
    data = stripes(rows)
    data |= {
        "x_test": data["x_train"],
        "y_test": np.roll(data["y_train"], 1) * (np.arange(rows) % 2),
    }
    settings = replace(
        CONV, replicas=2, validation_fraction=0, dropout=0.3, mixed_precision=rows == 143
    )
    run = train(data, tmp_path, settings)
    assert all(np.isfinite(weight).all() for weight in run.model.get_weights())
    wrong = (array(run.model(data["x_test"][..., None])).argmax(axis=1) != data["y_test"]).sum()
    for figures in (run.metrics["test"], evaluate(run, data)):
        assert (figures["rows"], figures["error_percent"]) == (
            rows,
            pytest.approx(100 * wrong / rows),
        )


def test_readable_fits_the_same_under_a_strategy():
    x, y, weights, models = normal(32, 5), np.arange(32) % 3, np.arange(32) / 16, []
    for replicas in (1, 2):
        with choose_devices(replicas).strategy.scope():
            tree = SoftTree(depth=3, num_classes=3, linear_leaves=True)
            models.append(randomise(keras.Sequential([keras.Input((5,)), tree])))
            readable = Readable(models[-1], information_gain=1, leaf_balance=1)
            readable.compile(keras.optimizers.SGD(0.1), "sparse_categorical_crossentropy")
        readable.fit(x, y, sample_weight=weights, batch_size=16, shuffle=False, verbose=0)
    assert_same_weights(*models, 1e-5)


def test_a_batch_is_rounded_up_to_split_evenly():
    assert resolve(CONV, load_dataset(stripes(100)), 3).batch_size == 33


def test_asking_too_late_for_more_replicas_is_explained(digits_run):
    with pytest.raises(InputError, match="at the start of the program"):
        choose_devices(3)


def test_a_broken_cluster_description_is_explained(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", "{}")
    with pytest.raises(InputError, match="TF_CONFIG"):
        choose_devices(None)

import csv
import json
from dataclasses import replace

import keras
import keras_tuner
import numpy as np
import pandas as pd
import pytest

from keras_softtree import InputError
from keras_softtree.data import load_dataset
from keras_softtree.inference import evaluate
from keras_softtree.search import Search, SoftTreeHyperModel, hypermodel, trials, tune
from keras_softtree.search.space import make_space
from keras_softtree.training import Settings, train
from tests.helpers import SOFTTREE, array, assert_one_message, normal, run, softtree, stripes

DATA = stripes(60) | {"x_test": stripes(9, seed=1)["x_train"], "y_test": np.arange(9) % 3}
IMAGES = load_dataset(DATA)
VECTORS = load_dataset({"x": normal(60, 4), "y": np.arange(60) % 3})
QUICK = Settings(backbone="none", epochs=1)
OPTIONS = ["--backbone", "none", "--epochs", "1", "--keep-probability", "1"]


@pytest.fixture
def npz(tmp_path):
    np.savez(tmp_path / "data.npz", **DATA)
    return tmp_path / "data.npz"


def test_axes_can_be_narrowed_widened_fixed_and_added():
    assert list(make_space(None, Settings(), IMAGES)) == ["depth", "z_dim", "keep_probability"]
    assert list(make_space(None, Settings(depth=2), VECTORS)) == ["keep_probability"]
    changes = {"depth": range(1, 9), "z_dim": 7, "keep_probability": [1, 0.5, 1.0], "leaves": None}
    assert make_space(changes, Settings(), IMAGES) == {
        "depth": [1, 2, 3, 4, 5, 6, 7, 8],
        "z_dim": [7],
        "keep_probability": [1.0, 0.5],
        "leaves": ["linear", "constant"],
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--space", "depth=2,40"], "from 1 to 16"),
        (["--space", "seed=1,2"], "cannot be searched"),
        (["--space", "dropout"], "needs numbers or words"),
        (["--depth", "5"], "nothing to search"),
        (["--validation-fraction", "0"], "validation rows"),
    ],
)
def test_a_bad_search_is_one_message(options, message, npz, tmp_path):
    assert_one_message(softtree("tune", npz, "--out", tmp_path / "s", *OPTIONS, *options), message)
    assert not (tmp_path / "s").exists()


def test_a_grid_is_ranked_on_validation_and_only_its_winner_meets_the_test_rows(npz, tmp_path):
    out, axes = tmp_path / "s", ["--space", "depth=1,2", "--space", "learning-rate=0.05,1e30"]
    result = softtree("tune", npz, "--out", out, "--method", "grid", *OPTIONS, *axes, "--epochs", 3)
    assert result.exit_code == 0
    assert "NaN" in result.stdout
    rows = list(csv.DictReader((out / "trials.csv").read_text().splitlines()))
    assert [(row["rank"], "NaN" in row["cause"]) for row in rows] == [
        ("1", False), ("2", False), ("3", False), ("", True), ("", True)
    ]  # fmt: skip
    best = Search(out).best
    (kept,) = (row for row in rows if row["trial"] == best.metrics["trial"])
    assert best.settings["depth"] == int(kept["depth"])
    assert float(kept["score"]) == pytest.approx(best.metrics["validation"]["error_percent"])
    assert float(rows[0]["score"]) <= float(rows[1]["score"])
    assert int(kept["weights"]) == best.model.count_params()
    assert evaluate(out / "best", npz) == best.metrics["test"]
    assert not any(
        "test" in json.loads(p.read_text()) for p in out.glob("trials/*/run/metrics.json")
    )
    assert (out / "scores.png").stat().st_size > 1000


@pytest.mark.parametrize(("telling", "winner"), [(False, "defaults"), (True, "16-")])
def test_the_defaults_come_first_and_stay_unless_a_lead_is_real(telling, winner, tmp_path):
    """The class is the parity of 40 bands, for which depth 5 is too shallow. Or it is noise."""
    x = np.random.default_rng(0).uniform(0, 40, (600, 1))
    y = x[:, 0].astype(int) % 2 if telling else normal(600, seed=1) > 0
    settings = Settings(head="cart", validation_fraction=0.4)
    search = tune({"x": x, "y": y}, tmp_path, settings, {"depth": [1, 2, 3, 16]}, max_trials=5)
    assert search.trials[0]["trial"] != "defaults"
    assert search.best.metrics["trial"].startswith(winner)
    assert sorted(row["depth"] for row in search.trials) == [1, 2, 3, 5, 16]


def test_one_trial_is_the_defaults_with_any_fixed_axis(tmp_path):
    search = tune(DATA, tmp_path, Settings(head="cart"), {"min_leaf_rows": 3}, max_trials=1)
    assert [row["trial"] for row in search.trials] == ["defaults"]
    assert (search.best.settings["depth"], search.best.settings["min_leaf_rows"]) == (5, 3)


def test_a_search_with_no_good_trial_fails_with_the_cause(npz, tmp_path):
    limit = ["--memory-limit-gb", "1e-6"]
    result = softtree("tune", npz, "--out", tmp_path / "s", *OPTIONS, *limit)
    assert result.exit_code == 1
    assert "No trial of 5 succeeded" in result.stderr
    assert "memory limit" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("method", ["random", "grid", "hyperband", "bayesian"])
def test_a_stopped_search_resumes_and_trains_nothing_twice(method, tmp_path, monkeypatch):
    trained, train = [], trials.train

    def train_but_stop_once(data, out, settings, **options):
        trained.append(out)
        if len(trained) == 2:
            raise KeyboardInterrupt
        return train(data, out, settings, **options)

    monkeypatch.setattr(trials, "train", train_but_stop_once)
    settings = replace(QUICK, epochs=3, head="mlp")
    arguments = (DATA, tmp_path, settings, {"hidden_units": range(2, 30)})
    with pytest.raises(KeyboardInterrupt):
        tune(*arguments, method=method, max_trials=3)
    search = tune(*arguments, method=method, max_trials=3, resume=True)
    assert trained[1] == trained[2]
    assert len(set(trained)) == len(trained) - 1 == len(search.trials) == 3


def test_resume_refuses_other_data_or_another_space(npz, tmp_path):
    command = ["tune", npz, "--out", tmp_path / "s"]
    softtree(*command, *OPTIONS, "--max-trials", 1)
    assert_one_message(softtree(*command, *OPTIONS), "already holds a search")
    assert_one_message(softtree(*command, "--resume", "--space", "depth=1,2"), "the space was")
    assert_one_message(softtree(*command, "--resume", "--epochs", 2), "epochs was 1")
    assert softtree(*command, "--resume", "--max-trials", 2).exit_code == 0
    assert len(Search(tmp_path / "s").trials) == 2
    np.savez(npz, **stripes(63))
    assert_one_message(softtree(*command, "--resume"), "the data differs")


def test_a_chief_and_two_workers_do_each_trial_once(npz, tmp_path):
    out, axes = tmp_path / "s", ["--space", "depth=1,2,3", "--space", "leaves"]
    run(*SOFTTREE, "tune", npz, "--out", out, "--method", "grid", "--workers", 2, *OPTIONS, *axes)
    done = [
        [line.split(":")[0] for line in log.read_text().splitlines() if line.startswith("Trial ")]
        for log in sorted(out.glob("logs/worker*.log"))
    ]
    assert all(done)
    assert len(done[0] + done[1]) == len({*done[0], *done[1]}) == len(Search(out).trials) == 7


def test_workers_need_paths(tmp_path):
    with pytest.raises(InputError, match="give paths"):
        tune(DATA, tmp_path, QUICK, workers=2)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (keras_tuner.RandomSearch, {"max_trials": 2}),
        (keras_tuner.Hyperband, {"max_epochs": 2, "factor": 2}),
    ],
)
def test_a_stock_tuner_searches_a_backbone_of_the_users_and_reloads_the_best(
    kind, options, tmp_path
):
    layers = [keras.Input((8, 8, 1)), keras.layers.Rescaling(1 / 255), keras.layers.Flatten()]
    data = stripes(60) | {"x_val": DATA["x_test"], "y_val": DATA["y_test"]}
    settings = Settings(backbone=keras.Sequential(layers), epochs=1)
    tuner = kind(
        SoftTreeHyperModel(data, settings), "val_loss", seed=1, directory=tmp_path, **options
    )
    tuner.search(verbose=0)
    assert {trial.status for trial in tuner.oracle.trials.values()} == {"COMPLETED"}
    outputs = array(tuner.get_best_models()[0](data["x_val"][..., None]))
    loss = -np.log(outputs[np.arange(9), data["y_val"]]).mean()
    assert loss == pytest.approx(tuner.oracle.get_best_trials()[0].score, rel=1e-4)


def test_a_given_option_is_not_searched_even_at_its_default_value():
    assert list(make_space(None, Settings(z_dim=100, depth=5), IMAGES)) == ["keep_probability"]


def test_each_head_of_a_search_gets_only_its_own_options(tmp_path):
    space = {"head": ["cart", "mlp"], "depth": 2}
    search = tune(DATA, tmp_path, Settings(epochs=1, backbone="none"), space, method="grid")
    assert [row["cause"] for row in search.trials] == [None] * 3


@pytest.mark.parametrize("head", ["tree", "random-forest"])
def test_a_stock_tuner_takes_x_and_y_and_its_executions_differ(head, tmp_path, monkeypatch):
    x, y, runs = normal(60, 4), np.arange(60) % 3, []
    monkeypatch.setattr(
        hypermodel, "train", lambda *a, **k: runs.append(train(*a, **k)) or runs[-1]
    )
    settings = Settings(head=head, **{"epochs" if head == "tree" else "num_trees": 3})
    model = SoftTreeHyperModel(settings=settings)
    tuner = keras_tuner.RandomSearch(
        model, "val_loss", 1, directory=tmp_path, executions_per_trial=2
    )
    tuner.search(x[:45], y[:45], validation_data=(x[45:], y[45:]), verbose=0)

    def loss(trained):
        return -np.log(np.maximum(array(trained(x[45:]))[np.arange(15), y[45:]], 1e-7)).mean()

    first, second = (loss(run.model) for run in runs)
    assert first != second
    assert tuner.oracle.get_best_trials()[0].score == pytest.approx((first + second) / 2, rel=1e-4)
    saved = min(first, second) if head == "tree" else first
    assert loss(tuner.get_best_models()[0]) == pytest.approx(saved, rel=1e-4)


def test_a_stock_tuner_passes_on_callbacks_and_finds_the_axes_of_images(tmp_path):
    def tuner():
        model = SoftTreeHyperModel(space={"depth": 2, "keep_probability": 1})
        return keras_tuner.RandomSearch(model, "val_accuracy", 2, seed=1, directory=tmp_path)

    log, first = keras.callbacks.CSVLogger(tmp_path / "log.csv", append=True), tuner()
    x, y = DATA["x_train"], DATA["y_train"]
    first.search(x, y, epochs=2, validation_split=0.2, callbacks=[log], verbose=0)
    assert len({t.hyperparameters["z_dim"] for t in first.oracle.trials.values()}) == 2
    assert len((tmp_path / "log.csv").read_text().splitlines()) == 1 + 2 * 2
    with pytest.raises(InputError, match="give the data to SoftTreeHyperModel"):
        tuner().get_best_models()
    with pytest.raises(keras_tuner.errors.FatalValueError, match="but not class_weight"):
        first.hypermodel.fit(keras_tuner.HyperParameters(), None, x, y, class_weight={})


@pytest.mark.parametrize(
    ("settings", "space", "options", "message"),
    [
        (QUICK, {"batch_size": [8, 16]}, {"batch_size": 32}, "`batch_size` is set both"),
        (QUICK, None, {"epochs": 2}, "`epochs` is set both"),
        (Settings(validation_fraction=0.3), None, {"validation_split": 0.1}, "not both"),
        (Settings(head="cart"), None, {"epochs": 2}, "`epochs` does not apply"),
    ],
)
def test_a_stock_search_that_contradicts_itself_stops(settings, space, options, message, tmp_path):
    model = SoftTreeHyperModel(None, settings, space)
    tuner = keras_tuner.RandomSearch(model, "val_loss", 2, directory=tmp_path)
    with pytest.raises(keras_tuner.errors.FatalValueError, match=message):
        tuner.search(DATA["x_train"], DATA["y_train"], verbose=0, **options)


def test_a_stock_tuner_keeps_every_column_of_a_dataframe(tmp_path):
    frame = pd.DataFrame(normal(30, 2), columns=["y", "target"])
    model = SoftTreeHyperModel(settings=Settings(head="cart"))
    tuner = keras_tuner.RandomSearch(model, "val_loss", 1, directory=tmp_path)
    tuner.search(frame, np.arange(30) % 2, verbose=0)
    assert set(tuner.get_best_models()[0].input) == {"y", "target"}

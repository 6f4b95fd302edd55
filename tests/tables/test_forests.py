"""The default forest of a table, as users train it."""

import json
import pickle

import keras_tuner
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from keras_softtree import InputError
from keras_softtree.comparison import compare
from keras_softtree.data import load_dataset
from keras_softtree.estimators import SoftForestClassifier, SoftForestRegressor, predicting
from keras_softtree.export import export
from keras_softtree.heads import head_name
from keras_softtree.inference import evaluate, predict
from keras_softtree.scoring import ranked_by
from keras_softtree.search import SoftTreeHyperModel
from keras_softtree.trainers.boosting.trainer import BoostedTrainer
from keras_softtree.training import Settings, train
from tests.helpers import assert_same_weights, softtree

SMALL = {"depth": 2, "num_trees": 3, "epochs": 3, "boosting_rounds": 40}


def shops(rows=1200, seed=0):
    """Sales mostly rise with the floor area, and fall with the price."""
    random = np.random.default_rng(seed)
    area, price = random.uniform(0, 4, (2, rows)).round(2)
    town = random.choice(["north", "south"], rows)
    expected = np.exp(1 + area / 2 + np.sin(4 * area) / 3 - price / 2 + (town == "north") / 2)
    frame = pd.DataFrame({"Floor area": area, "price": price, "town": town})
    return frame.assign(sales=random.poisson(expected)), expected


@pytest.fixture(scope="module")
def monotone():
    x = shops()[0]
    y, options = x.pop("sales"), {"monotone": {"floor AREA": "up", "price": -1}, **SMALL}
    return [
        SoftForestRegressor(loss="poisson", random_state=0, **options).fit(x, y),
        SoftForestClassifier(random_state=0, **options).fit(x, np.where(y > 3, "many", "few")),
    ]


@given(st.floats(-1, 5), st.sampled_from(["north", "south", "new", None]), st.booleans())
def test_predictions_are_monotone_along_any_line(monotone, other, town, of_area):
    line = np.linspace(-1, 5, 256)
    area, price = (line, other) if of_area else (other, line[::-1])
    x = pd.DataFrame({"Floor area": area, "price": price, "town": town})
    for found in (monotone[0].predict(x), monotone[1].predict_proba(x)[:, 1]):
        assert (np.diff(found) >= 0).all()
        assert found[-1] > found[0]


def test_counts_are_positive_and_near_their_means(monotone):
    x, expected = shops(seed=1)
    found = monotone[0].predict(x.drop(columns="sales"))
    assert found.min() > 0
    assert np.abs(np.log(found / expected)).mean() < 0.25
    assert found.mean() == pytest.approx(expected.mean(), rel=0.05)


def test_a_pickled_estimator_and_xla_give_the_same_answers(monotone, monkeypatch):
    x = shops(100)[0].drop(columns="sales")
    expected, copy = monotone[0].predict(x), pickle.loads(pickle.dumps(monotone[0]))
    monkeypatch.setattr(predicting, "_FEWEST_XLA_ROWS", 1)
    assert_allclose(copy.predict(x), expected, rtol=1e-5)


def test_an_estimator_learns_from_the_rows_that_it_held_out_but_not_from_yours(monkeypatch):
    (x, _), (new, expected) = shops(300), shops(seed=1)
    y, held, refits = x.pop("sales"), new.pop("sales"), []
    model = SoftForestRegressor(random_state=0, **SMALL)
    refit = BoostedTrainer.refit_leaves
    monkeypatch.setattr(BoostedTrainer, "refit_leaves", lambda *given: refits.append(given))
    model.fit(x, y, X_val=new, y_val=held)
    assert not refits
    before = model.set_params(validation_fraction=0.7).fit(x, y).score(new, expected)
    refit(*refits[0])
    assert model.score(new, expected) > before + 0.02


def test_soft_trees_alone_predict_counts_in_their_own_units():
    x = shops()[0]
    y, options = 100 * x.pop("sales"), SMALL | {"boosting_rounds": 0, "epochs": 8}
    found = SoftForestRegressor(loss="poisson", random_state=0, **options).fit(x, y).predict(x)
    assert found.mean() == pytest.approx(y.mean(), rel=0.1)
    assert np.corrcoef(found, y)[0, 1] > 0.8


def test_a_quantile_is_trained_scored_and_exported_as_one(tmp_path):
    table, run = tmp_path / "shops.csv", tmp_path / "run"
    shops()[0].to_csv(table, index=False)
    small = [f"--{name.replace('_', '-')}={value}" for name, value in SMALL.items()]
    options = ["--target", "sales", "--quantile", 0.9, "--monotone", "price=down", *small]
    result = softtree("train", table, *options, "--out", run)
    assert "Test pinball loss" in result.stdout, result.stderr
    new = shops(2000, seed=1)[0]
    figures, found = evaluate(run, new), np.array([row["prediction"] for row in predict(run, new)])
    residuals = new["sales"] - found
    by_hand = np.where(residuals > 0, 0.9 * residuals, -0.1 * residuals).mean()
    assert figures[ranked_by(figures)] == pytest.approx(by_hand, rel=1e-3)
    assert figures["pinball_loss"] < 0.6 * figures["baseline_pinball_loss"]
    assert figures["covered_percent"] == pytest.approx(90, abs=4)
    shipped = export(run, tmp_path / "model.tflite", format="tflite").path
    assert evaluate(shipped, new)["pinball_loss"] == pytest.approx(by_hand, rel=1e-3)


def test_quantizing_keeps_small_steps_beside_a_large_mean(tmp_path):
    data = shops()[0].assign(sales=lambda x: x.sales + 3000.5)
    run = train(
        data, tmp_path / "run", Settings(target="sales", **SMALL | {"boosting_rounds": 150})
    )
    report = export(run, tmp_path / "m.tflite", format="tflite", quantize="dynamic", data=data)
    assert report.after["rmse"] == pytest.approx(report.before["rmse"], rel=0.01)


def test_a_stock_tuner_reloads_the_forest_that_it_scored(tmp_path):
    x = shops(200)[0]
    y, settings = x.pop("sales") + 0.5, Settings(**SMALL).without(["depth"])
    model = SoftTreeHyperModel(settings=settings, space={"depth": [1, 2]})
    tuner = keras_tuner.RandomSearch(model, "val_loss", max_trials=1, directory=tmp_path)
    tuner.search(x, y, verbose=0)
    found = tuner.get_best_models()[0]({name: x[name].to_numpy() for name in x})
    assert np.corrcoef(np.ravel(found), y)[0, 1] > 0.7


def test_a_run_that_is_stopped_while_boosting_resumes_to_the_same_model(tmp_path, monkeypatch):
    data, settings = shops(200)[0], Settings(target="town", **SMALL)
    whole = train(data, tmp_path / "whole", settings)
    assert json.loads((whole.path / "run.json").read_text())["settings"]["head"] == "forest"
    with monkeypatch.context() as patch:
        patch.delattr(BoostedTrainer, "_grow")
        with pytest.raises(AttributeError):
            train(data, tmp_path / "run", settings)
    assert_same_weights(train(data, tmp_path / "run", resume=True).model, whole.model)


@pytest.mark.parametrize(
    ("options", "head"),
    [
        ({}, "forest"),
        ({"depth": 3, "leaves": "linear"}, "forest"),
        ({"soften": True}, "tree"),
        ({"hierarchy": "induced"}, "tree"),
        ({"recipe": "paper"}, "tree"),
        ({"gates": "pooled"}, "class-tree"),
    ],
)
def test_a_table_gets_the_forest_unless_an_option_is_for_another_head(options, head):
    assert head_name(Settings(**options), load_dataset(shops(60)[0], target="town").schema) == head


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": "price"}, "takes COLUMN=up or COLUMN=down"),
        ({"monotone": ["price=up", "price=down"]}, "both up and down"),
        ({"monotone": ["price=up", "PRICE=down"]}, "both up and down"),
        ({"monotone": "cost=up"}, "'cost', which is not an input"),
        ({"monotone": "town=up"}, "'town' has categories"),
        ({"monotone": "price=up", "boosting_rounds": 0}, "`boosting_rounds`"),
        ({"monotone": "price=up", "task": "classification"}, "two classes"),
        ({"monotone": "price=up", "head": "tree"}, "only to forest"),
        ({"loss": "poisson", "quantile": 0.5}, "only with `loss='quantile'`"),
        ({"loss": "poisson", "target": "price"}, "zero or more, and one is -"),
        ({"quantile": 1}, "`quantile`"),
        ({"memory_limit_gb": 1e-4}, "Boosting needs"),
    ],
)
def test_what_cannot_be_done_is_refused_before_anything_is_written(options, message, tmp_path):
    data, usual = shops(100)[0].assign(price=lambda x: x.price - 2), {"target": "sales"}
    with pytest.raises(InputError, match=message):
        train(data, tmp_path / "run", Settings(**usual | {"task": "regression"} | options))
    assert not (tmp_path / "run").exists()


def test_a_keras_loss_or_a_comparison_does_not_quietly_drop_an_option(tmp_path):
    data, settings = shops(100)[0], Settings(target="sales", quantile=0.9, monotone="price=up")
    with pytest.raises(InputError, match="`monotone` cannot go with a Keras loss"):
        train(data, tmp_path / "run", settings, loss="huber")
    with pytest.raises(InputError, match="nothing to compare"):
        compare(data, tmp_path / "run", settings)

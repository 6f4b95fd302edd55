"""Models of a messy table: their predictions, reasons and exports."""

import csv
import io
import itertools
import json

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import balanced_accuracy_score, f1_score

from keras_softtree import InputError
from keras_softtree.columns import Column
from keras_softtree.converting import convert
from keras_softtree.data import Schema, Split, load_dataset
from keras_softtree.data.store import RowStore
from keras_softtree.explain import explain_input, explain_run, feature_importance, why
from keras_softtree.explain.effects import shapley_values
from keras_softtree.export import export
from keras_softtree.inference import evaluate, predict
from keras_softtree.scoring import Answers, ranking, score
from keras_softtree.scoring.importance import shuffled_columns
from keras_softtree.scoring.predictor import WithSchema
from keras_softtree.scoring.threshold import choose_threshold
from keras_softtree.training import Settings, train
from tests.helpers import assert_one_message, normal, softtree, stripes
from tests.tables.loans import loans

QUICK = {"tree": {"depth": 2}, "forest": {"num_trees": 4, "depth": 2}, "mlp": {}}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    loans().to_csv(path := tmp_path_factory.mktemp("loans") / "loans.csv", index=False)
    return path


@pytest.fixture(scope="module")
def boosted(table):
    options = ["--target", "late", "--ignore", "due", "--head", "xgboost", "--threshold", 0.1]
    printed = softtree("train", table, *options, "--out", table.parent / "run").stderr
    for line in ("amount: numbers in $", "opened: dates, day first", "only identify rows: number"):
        assert line in printed
    return table.parent / "run"


def printed_rows(*arguments):
    return list(csv.DictReader(io.StringIO(softtree("predict", *arguments).stdout)))


def test_predict_keeps_columns_and_gives_each_probability(boosted, tmp_path):
    new = loans(3, seed=1).assign(number=["007", "=1+1", ""], prediction="x").astype(object)
    new.iloc[2] = ""
    new.to_csv(tmp_path / "new.csv", index=False)
    options = ["--keep", "number", "--keep", "PREDICTION", "--probabilities"]
    rows = printed_rows(boosted, tmp_path / "new.csv", *options)
    assert [row["number"] for row in rows] == ["007", "'=1+1", ""]
    assert list(rows[0]) == [
        *("input", "number", "prediction_", "prediction", "probability"),
        *("probability_no", "probability_yes"),
    ]
    assert all(row["probability"] == row[f"probability_{row['prediction']}"] for row in rows)
    assert_one_message(softtree("predict", boosted, tmp_path / "new.csv", "--keep", "z"), "'z'")


def test_the_threshold_is_stored_and_used_in_every_form(boosted, table, tmp_path):
    threshold = json.loads((boosted / "run.json").read_text())["schema"]["threshold"]
    rows = pd.DataFrame(predict(boosted, table, probabilities=True))
    expected = np.where(rows["probability_yes"] > threshold, "yes", "no")
    assert (expected != np.where(rows["probability_yes"] > 0.5, "yes", "no")).any()
    (tmp_path / "alone.keras").write_bytes((boosted / "model.keras").read_bytes())
    lite = export(boosted, tmp_path / "m.tflite", "tflite", data=table).path
    for model in (boosted, tmp_path / "alone.keras", lite):
        numbers = ["no", "yes"] if model.suffix == ".keras" else None
        assert [row["prediction"] for row in predict(model, table, class_names=numbers)] == list(
            expected
        )

    served = tf.saved_model.load(str(export(boosted, tmp_path / "m", data=table).path))
    cells = pd.read_csv(table, dtype=str, keep_default_na=False).drop(
        columns=["number", "late", "due"]
    )
    answer = served.signatures["serving_text"](
        **{k: tf.constant(v.tolist()) for k, v in cells.items()}
    )
    assert answer["class_name"].numpy().astype(str).tolist() == list(expected)
    assert_allclose(answer["probabilities"][:, 1], rows["probability_yes"], atol=1e-5)
    assert (
        evaluate(tmp_path / "m", table)["confusion"]
        == evaluate(boosted, table, all_rows=True)["confusion"]
    )


@given(st.integers(0, 99), st.booleans())
def test_the_threshold_is_the_best_of_all(seed, balanced):
    random = np.random.default_rng(seed)
    rare = np.arange(60) < 10
    scores = (random.random(60) + 0.7 * rare).round(1)
    merit = balanced_accuracy_score if balanced else f1_score
    allowed = [t for t in np.unique(scores)[:-1] if balanced or (scores > t).sum() <= 20]
    chosen = choose_threshold(scores, rare, balanced)
    assert merit(rare, scores > chosen) == pytest.approx(
        max(merit(rare, scores > t) for t in allowed)
    )
    assert choose_threshold(-scores, rare, balanced) is None


@pytest.mark.parametrize("head", ["cart", "mlp"])
def test_class_weights_find_a_rare_class(head, tmp_path):
    x = normal(2000).astype(float)
    frame = pd.DataFrame({"x": x, "y": np.where(x + 1.5 * normal(2000, seed=1) > 3, "fraud", "ok")})
    own = {"depth": 2} if head == "cart" else {"epochs": 6}

    def recall(name, **options):
        run = train(frame, tmp_path / name, Settings(target="y", head=head, **own, **options))
        return run.metrics["test"]["per_class"]["fraud"]["recall_percent"], run

    plain, _ = recall("plain", threshold="none")
    assert plain < 25
    found, run = recall("default")
    assert (found > plain, run.schema.threshold > 0.5) == (True, True)
    found, run = recall("weighed", class_weight="balanced", threshold="none")
    assert (found > 55, run.metrics["validation"]["baseline_error_percent"] < 10) == (True, True)
    found, run = recall("given", threshold="0.03")
    assert (found > 55, run.schema.threshold) == (True, 0.97)  # That of the second class, "ok".


def test_always_no_ranks_last():
    labels, schema = (np.arange(100) < 5).astype(int), Schema((2,), None, ("no", "yes"), 2)

    def figures(answers):
        split = Split(RowStore.of(np.eye(2)[answers]), np.arange(100), labels)
        return score(WithSchema(schema, Answers), split)

    never, useful, bad = (
        figures(a.astype(int)) for a in (0 * labels, np.arange(100) < 20, 1 - labels)
    )
    assert never["error_percent"] < useful["error_percent"]
    assert sorted([never, bad, useful], key=ranking) == [useful, bad, never]


@pytest.mark.parametrize("head", ["tree", "xgboost"])
def test_large_inputs_and_targets_keep_their_differences(head, tmp_path):
    second = np.random.default_rng(0).integers(0, 60, 400)
    frame = pd.DataFrame({"start": 1_700_000_000 + second, "end": 5e11 + second / 2})
    own = {"depth": 1, "epochs": 60} if head == "tree" else {}
    run = train(frame, tmp_path / "r", Settings(target="end", head=head, **own))
    assert run.metrics["test"]["rmse"] < 0.5
    served = export(run, tmp_path / "m", data=frame).path
    for model in (run, served, export(run, tmp_path / "m.tflite", "tflite").path):
        found = [row["prediction"] for row in predict(model, frame)]
        assert_allclose(found, frame["end"], atol=1, rtol=0)
    cells = {"start": tf.constant([1_700_000_020.0], tf.float64)}
    loaded = tf.saved_model.load(str(served))
    for value in (run.model(cells), loaded.signatures["serving_default"](**cells)["value"]):
        assert float(value[0, 0]) == pytest.approx(5e11 + 10, abs=1)
    reasons = str(explain_input(run, {"start": 1_700_000_020}))
    assert "start = 1700000020" in reasons
    assert "Prediction: 5000000000" in reasons


def test_all_of_many_categories_are_used_and_none_gives_its_own_target_away(tmp_path):
    random = np.random.default_rng(0)
    shop, noise = random.integers(0, [300, 1500], (6000, 2)).T
    frame = pd.DataFrame({"shop": [f"s{n}" for n in shop], "noise": [f"n{n}" for n in noise]})
    frame["y"] = np.array(list("abc"))[
        np.where(random.random(6000) < 0.2, random.integers(0, 3, 6000), shop % 3)
    ]
    run = train(frame, tmp_path / "r", Settings(target="y", head="cart"))
    assert run.metrics["test"]["error_percent"] < 16  # Chance alone gives 13.3.
    assert run.history[0]["error_percent"] > 11
    assert [len(c.categories) for c in run.schema.columns if c.name == "shop" and not c.part] == [
        300
    ]
    new = pd.concat([frame[:50], pd.DataFrame({"shop": ["", "s999"], "noise": "", "y": "a"})])
    served = export(run, tmp_path / "m", data=new).path
    assert list(predict(served, new)) == list(predict(run, new))
    assert list(feature_importance(run, frame)) == ["shop", "noise"]


@pytest.mark.parametrize("head", ["tree", "forest", "mlp", "cart", "random-forest", "xgboost"])
def test_why_names_the_cells_for_every_head(head, table, tmp_path):
    own = QUICK[head] | {"epochs": 8} if head in QUICK else {}
    run = train(table, tmp_path / "r", Settings(target="due", ignore=["late"], head=head, **own))
    frame = loans()
    row = int(frame["due"].argmax())
    result = softtree("why", run.path, table, "--row", row, "--out", tmp_path / "why.html")
    cell = f"amount = {frame['amount'][row].replace(',', '').removesuffix('.00')}"
    assert cell in result.stdout
    assert cell in (tmp_path / "why.html").read_text()
    found = json.loads(softtree("why", run.path, table, "--row", row, "--json").stdout)
    assert found["effects"][0]["name"] == "amount"
    total = found["start"] + sum(effect["change"] for effect in found["effects"])
    assert total == pytest.approx(next(predict(run, frame[row : row + 1]))["prediction"], rel=1e-4)
    assert all({"question", "probability"} <= step.keys() for step in found["steps"])


def test_a_converted_mlp_keeps_its_rows_and_threshold_and_is_explained(table, tmp_path):
    settings = Settings(target="late", ignore=["due"], head="mlp", epochs=5, threshold=0.2)
    dense = train(table, tmp_path / "dense", settings)
    tree = convert(dense, table, tmp_path / "tree")
    assert evaluate(tree, table)["confusion"] == dense.metrics["test"]["confusion"]
    assert why(tree, table).effects.effects[0][:3] == why(dense, table).effects[0][:3]
    assert "no or yes?" in explain_run(tree, table, tmp_path / "report.html").replace(
        "yes or no", "no or yes"
    )


def test_why_for_a_dense_head_on_images(tmp_path):
    model = keras.Sequential([keras.Input((8, 8)), keras.layers.Flatten(), keras.layers.Dense(1)])
    model.set_weights([np.arange(64, dtype="float32")[:, None], np.array([5.0])])
    found = explain_input(model, np.eye(8))
    assert (found.start, found.effects[0][:1]) == (5, ("x[7, 7]",))
    assert_allclose(found.evidence, np.diag(np.arange(8) * 9), atol=1e-4)
    run = train(stripes(), tmp_path / "r", Settings(head="random-forest", num_trees=5))
    assert why(run, stripes(), out=tmp_path / "why.html").prediction == "0"
    assert "What moved the answer" in (tmp_path / "why.html").read_text()


@given(st.integers(1, 4), st.integers(0, 99))
def test_shapley_values_are_the_mean_gain_over_all_orders(parts, seed):
    worth = normal(2**parts, seed=seed).astype(float)

    def values(taken):
        return worth[taken @ 2 ** np.arange(parts)]

    gains = np.zeros(parts)
    for order in (orders := list(itertools.permutations(range(parts)))):
        gains[list(order)] += np.diff(worth[np.cumsum([0, *(2**part for part in order)])])
    assert_allclose(shapley_values(values, parts, 100), gains / len(orders), atol=1e-12)
    assert shapley_values(values, parts, 1).sum() == pytest.approx(worth[-1] - worth[0])


def test_importance_takes_rows_in_step_with_a_fixed_budget_however_many_columns():
    def rows_scored(width):
        x, counts = normal(300, width), []
        columns = tuple(Column(f"c{number}") for number in range(width))

        def answer(inputs):
            counts.append(len(inputs))
            return Answers(inputs[:, -1:] + 2 * inputs[:, 7:8])

        split = Split(RowStore.of(x), np.arange(300), answer(x).outputs)
        rises = shuffled_columns(
            WithSchema(Schema((width,), None, None, 1, columns), answer), split
        )
        assert [name for name, rise in rises.items() if rise] == ["c7", f"c{width - 1}"]
        return sum(counts)

    assert rows_scored(800) < 1.1 * rows_scored(100)


def test_what_does_not_apply_is_refused(boosted, table, tmp_path):
    for options, message in (
        ({"class_weight": "balanced"}, "regression"),
        ({"threshold": 0.3}, "two classes"),
    ):
        with pytest.raises(InputError, match=message):
            train(table, tmp_path, Settings(target="due", **options))
    with pytest.raises(InputError, match="one of `top` and `probabilities`"):
        predict(boosted, table, top=2, probabilities=True)
    with pytest.raises(InputError, match="Only a table"):
        load_dataset(stripes(), group=["a"])

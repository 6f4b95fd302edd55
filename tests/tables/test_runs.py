import csv
import io
import json

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from keras_softtree import InputError
from keras_softtree.explain import describe_tree, explain_input, export_text, plot_tree, prune_run
from keras_softtree.export import export
from keras_softtree.inference import evaluate
from keras_softtree.runs import Run
from keras_softtree.trainers import checkpoint, stopping
from keras_softtree.training import Settings, train
from tests.helpers import assert_one_message, assert_same_weights, softtree, stripes
from tests.tables.pets import pets

HEADS = ["tree", "forest", "rules", "mlp", "cart", "random-forest", "xgboost"]
SMALL = ["--depth", 3, "--num-trees", 6, "--epochs", 12]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "pets.csv"
    pets().to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def compared(table):
    out = table.parent / "compared"
    result = softtree(
        "compare",
        table,
        "--target",
        "kind",
        "--ignore",
        "price",
        "--out",
        out,
        "--folds",
        1,
        *SMALL,
    )
    assert result.exit_code == 0, result.stderr
    assert "Inferred classification" in result.stderr
    assert all(f"| {head} " in result.stdout for head in HEADS)
    return out


def test_compare_trains_every_head_on_one_split(compared, table):
    rows = pd.read_csv(compared / "comparison.csv")
    assert sorted(rows["head"]) == sorted(HEADS)
    assert rows["test_error_percent"].max() < 3
    assert (rows[["seconds", "latency_ms", "size_kb"]] > 0).all(axis=None)
    assert len({Run(compared / head).record["data"]["fingerprint"] for head in HEADS}) == 1
    assert Run(compared / "cart").metrics["test"]["rows"] == 38
    assert (compared / "comparison.png").stat().st_size > 5000
    assert_one_message(softtree("compare", table, "--out", compared), "already holds")


@pytest.mark.parametrize("target", ["kind", "price"])
def test_classic_heads_need_no_options(target, table, tmp_path):
    def head(name):
        return train(table, tmp_path / name, Settings(head=name, target=target)).model.layers[-1]

    assert head("cart").sizes["depth"] in range(2, 6)
    assert head("random-forest").sizes["trees"] == 100
    assert head("xgboost").sizes["trees"] == (300 if target == "kind" else 100)  # 100 a class.


def test_a_comparison_of_a_later_release_is_left_alone(table, tmp_path):
    (record := tmp_path / "comparison.json").write_text('{"format_version": 99}')
    result = softtree("compare", table, "--target", "price", "--out", tmp_path, "--resume")
    assert_one_message(result, "format 99")
    assert "99" in record.read_text()


def test_predict_takes_columns_in_any_order(compared, tmp_path):
    (tmp_path / "new.csv").write_text("age;coat;mass (kg)\n;Feathers;2,5\n3;scales;21\n")
    for head in ("forest", "xgboost"):
        printed = softtree("predict", compared / head, tmp_path / "new.csv").stdout
        assert [row["prediction"] for row in csv.DictReader(io.StringIO(printed))] == [
            "bird",
            "dog",
        ]
    (tmp_path / "new.csv").write_text("age,coat,mass (kg)\nold,fur,2\n")
    assert_one_message(
        softtree("predict", compared / "cart", tmp_path / "new.csv"), "'old' in column 'age'"
    )


@pytest.mark.parametrize("head", ["forest", "cart"])
def test_exports_answer_raw_cells(head, compared, table, tmp_path):
    typed = {"coat": tf.constant([" Feathers", "scales", ""]), "age": tf.constant([np.nan, 3, 4])}
    mass = tf.constant([2.5, 21, 19])
    expected = keras.saving.load_model(compared / head / "model.keras")(
        {**typed, "mass (kg)": mass}
    )

    saved = tf.saved_model.load(str(export(compared / head, tmp_path / "m", data=table).path))
    text = {"age": tf.constant(["", "3", " 4"]), "mass__kg_": tf.constant(["2.5", "21", "19"])}
    for answer in (
        saved.signatures["serving_default"](**typed, mass__kg_=mass),
        saved.signatures["serving_text"](**typed | text),
    ):
        assert answer["class_name"].numpy().tolist() == [b"bird", b"dog", b"dog"]
        assert_allclose(answer["probabilities"], expected, atol=1e-5)

    lite = export(compared / head, tmp_path / "m.tflite", "tflite").path
    wanted = evaluate(compared / head, table, all_rows=True)["cross_entropy"]
    for path in (lite, tmp_path / "m", export(compared / head, tmp_path / "m.onnx", "onnx").path):
        assert evaluate(path, table)["cross_entropy"] == pytest.approx(wanted, abs=1e-5)
    with pytest.raises(InputError, match="quantize"):
        export(compared / head, tmp_path / "q.tflite", "tflite", quantize="int8", data=table)


@pytest.mark.parametrize("head", ["cart", "xgboost"])
def test_tflite_tells_many_categories_apart(head, tmp_path):
    frame = pd.DataFrame({"shop": list("abcdefghijklmnop") * 8, "price": [*range(16)] * 8})
    settings = Settings(head=head, target="price", task="regression", depth=16)
    report = export(train(frame, tmp_path / "r", settings), tmp_path / "m", "tflite", data=frame)
    assert report.after["rmse"] < 0.01


def test_export_and_prune_score_the_test_rows_only(compared, table, tmp_path):
    for command in (
        ["export", compared / "cart", "--format", "tflite", "--data", table],
        ["prune", compared / "tree", table],
    ):
        printed = softtree(*command, "--out", tmp_path / command[0]).stdout.lower()
        assert "on 38 rows" in printed


def test_cart_is_explained_in_the_columns_own_words(tmp_path):
    frame = pd.DataFrame(
        {
            "mass": [1, 1, 3, 3, 10, 10, 12, 12],
            "<b>coat": ["fur", "$x$"] * 4,
            "kind": ["cat", "=bird"] * 2 + ["dog"] * 4,
        }
    )
    run = train(frame, tmp_path / "r", Settings(head="cart", target="kind", validation_fraction=0))
    tree = describe_tree(run, frame)
    assert (tree.nodes[0].impurity, tree.nodes[0].gain, tree.nodes[1].gain) == (1.5, 1, 1)
    assert tree.rules[0].condition == "mass ≤ 6.5"
    assert tree.rules[1].condition in ("<b>coat is not fur", "<b>coat is not $x$")
    assert list(tree.importance) == ["mass", "<b>coat"]
    assert tree.importance["mass"] == pytest.approx(50, abs=4)
    assert "left if mass ≤ 6.5" in export_text(tree)
    assert "?  → no, as mass = 11" in str(explain_input(run, {"mass": 11, "<b>coat": ""}))
    plot_tree(tree).savefig(tmp_path / "tree.png")

    frame.assign(kind=frame["kind"][::-1].to_numpy()).to_csv(
        wrong := tmp_path / "t.csv", index=False
    )
    assert softtree("explain", run.path, wrong, "--out", tmp_path / "r.html").exit_code == 0
    page = (tmp_path / "r.html").read_text()
    assert "&lt;b&gt;coat is not" in page
    assert "<b>coat" not in page
    assert "'=bird" in softtree("predict", run.path, wrong).stdout
    assert_one_message(softtree("prune", run.path, wrong, "--out", tmp_path / "p"), "soft trees")


def test_a_soft_tree_has_no_rules_and_can_be_pruned(compared, table, tmp_path):
    assert describe_tree(compared / "tree", table).rules == {}
    pruned = prune_run(compared / "tree", table, tmp_path / "p")
    assert pruned.after["leaves"] < 8
    assert evaluate(tmp_path / "p", table)["error_percent"] == pruned.after["error_percent"]


def test_a_forest_is_explained_by_its_columns(compared, table, tmp_path):
    lines = softtree("explain", compared / "forest", table).stdout.splitlines()
    assert [line.split()[0] for line in lines[1:]][-1] == "age"
    softtree("explain", compared / "xgboost", table, "--out", tmp_path / "r.html")
    assert "Feature importance" in (tmp_path / "r.html").read_text()
    assert evaluate(compared / "forest", table, routing="hard")["error_percent"] < 20


def test_a_softened_regression_starts_as_cart_in_the_targets_units(table, tmp_path):
    shared = {"target": "price", "ignore": ["age"], "depth": 2}
    cart = train(table, tmp_path / "c", Settings(head="cart", **shared)).metrics["validation"]
    soft = train(table, tmp_path / "s", Settings(soften=True, epochs=40, **shared)).metrics
    assert soft["before_training"]["validation"]["rmse"] == pytest.approx(cart["rmse"], rel=1e-4)
    assert soft["validation"]["rmse"] < cart["rmse"] < 2000


def test_training_stops_early_keeps_the_best_epoch_and_resumes(tmp_path, monkeypatch):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 21))).add_prefix("c")
    settings = Settings(
        target="c0",
        head="forest",
        num_trees=4,
        depth=3,
        epochs=60,
        patience=4,
        boosting_rounds=0,
        validation_fraction=0.4,
        test_fraction=0,
    )
    whole = train(noise, tmp_path / "whole", settings)
    kept = whole.metrics["kept_epoch"]
    assert len(whole.history) == kept + 4 < 60
    assert whole.metrics["validation"]["rmse"] == whole.history[kept - 1]["validation_rmse"]
    assert kept == stopping.kept_epoch(whole.history, 48)

    def save_then_stop(path, variables, position, save=checkpoint.save):
        save(path, variables, position)
        if len(position.history) == kept + 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "save", save_then_stop)
    with pytest.raises(KeyboardInterrupt):
        train(noise, tmp_path / "parts", settings)
    assert_same_weights(train(noise, tmp_path / "parts", settings, resume=True).model, whole.model)


def test_a_forest_is_tuned_on_a_table(table, tmp_path):
    options = ["--head", "forest", "--target", "price", "--max-trials", 2, "--num-trees", 3]
    assert softtree("tune", table, "--out", tmp_path, "--epochs", 2, *options).exit_code == 0
    assert list(json.loads((tmp_path / "search.json").read_text())["space"]) == [
        "depth",
        "feature_fraction",
        "boosting_rounds",
    ]
    assert Run(tmp_path / "best").settings["task"] == "regression"


@pytest.mark.parametrize("head", ["cart", "xgboost"])
def test_classic_heads_take_images_and_classes_with_no_rows(head, tmp_path):
    data = {**stripes(), "class_names": np.array(["a", "b", "c", "unseen"])}
    run = train(data, tmp_path / "r", Settings(head=head))
    assert (run.metrics["validation"]["error_percent"], run.model.output_shape) == (0, (None, 4))


def test_columns_may_be_named_like_layers(tmp_path):
    frame = pd.DataFrame({"cart": [1, 2] * 9, "features": 1, "km/h": 2.5, "y": [0, 1] * 9})
    run = train(frame, tmp_path / "r", Settings(head="cart", target="y"))
    assert set(run.model.input) == {"cart", "features", "km_h"}
    assert evaluate(run, frame)["error_percent"] == 0


def test_labels_in_another_case_or_spacing_score_alike(tmp_path):
    run, rows = train(pets(), tmp_path, Settings(target="kind", head="cart")), pets(seed=1)
    shouted = rows.assign(kind=" " + rows["kind"].str.upper())
    assert evaluate(run, shouted) == evaluate(run, rows)

import json

import keras
import keras_tuner
import numpy as np
import pytest
from numpy.testing import assert_allclose

from keras_softtree import InputError
from keras_softtree.columns import Column
from keras_softtree.comparison import compare
from keras_softtree.data import Schema
from keras_softtree.explain import explain_input, why
from keras_softtree.export import export
from keras_softtree.inference import evaluate, open_model, predict
from keras_softtree.runs import Run
from keras_softtree.search import SoftTreeHyperModel, tune
from keras_softtree.training import Settings, hierarchies, train
from keras_softtree.training.resolving import resolve
from tests.helpers import assert_one_message, assert_same_weights, rows_of, softtree
from tests.hierarchies.families import families, has_the_families
from tests.tables.pets import pets

X, Y = families(classes=40, count=4, each=16, features=24)
DATA = {"x_train": X[:480], "y_train": Y[:480], "x_test": X[480:], "y_test": Y[480:]}


def schema(classes, shape=(8, 8, 1), columns=None):
    return Schema(shape, None, classes and tuple(map(str, range(classes))), classes or 1, columns)


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        (schema(10), {}, ("tree", "induced", None)),
        (schema(10), {"depth": 5}, ("tree", "none", 5)),
        (schema(10), {"hierarchy": "none"}, ("tree", "none", 5)),
        (schema(10), {"recipe": "paper"}, ("tree", "none", 5)),
        (schema(10), {"backbone": "none"}, ("tree", "none", 5)),
        (schema(10), {"leaves": "constant"}, ("tree", "none", 5)),
        (schema(10), {"gates": "linear"}, ("class-tree", "induced", None)),
        (schema(None), {}, ("tree", "none", 5)),
        (schema(33), {}, ("class-tree", "induced", None)),
        (schema(100, (512,)), {}, ("class-tree", "induced", None)),
        (schema(100), {"depth": 7}, ("tree", "none", 7)),
        (schema(100), {"head": "tree"}, ("tree", "none", 5)),
        (schema(100), {"keep_probability": 0.5}, ("tree", "none", 5)),
        (schema(100), {"recipe": "paper"}, ("tree", "none", 5)),
        (schema(100, (1,), (Column("x"),)), {}, ("forest", "none", 6)),
    ],
)
def test_the_default_follows_from_the_data_and_the_options(data, options, expected):
    dataset = rows_of(data, 1000)
    resolved = resolve(Settings(**options), dataset)
    assert (resolved.head, resolved.hierarchy, resolved.depth) == expected


def test_the_default_tree_sends_each_class_to_its_own_leaf(digits_run):
    tree, figures = digits_run.model.layers[-1], digits_run.metrics["test"]
    assert (tree.groups, tree.linear_leaves) == (digits_run.schema.hierarchy, True)
    assert figures["leaves_reached"] == tree.shape.num_leaves == 10
    assert figures["purity_percent"] > 93
    assert figures["path_calibration_error_percent"] < 8
    assert figures["doubtful_mistakes_percent"] > 50


@pytest.fixture(scope="module", params=["pooled", "linear"])
def run(request, tmp_path_factory):
    settings = Settings(gates=request.param, epochs=24, replicas=2)
    return train(DATA, tmp_path_factory.mktemp("classes") / "run", settings)


def test_a_class_tree_finds_the_families_and_is_no_larger_than_dense(run):
    assert has_the_families(run.model.layers[-1].hierarchy, 4)
    assert run.metrics["weights"] <= 25 * 40
    assert run.metrics["test"]["error_percent"] < 25


def test_the_steps_multiply_to_the_prediction_even_off_the_likelier_branches(run):
    between = (X[:200] + X[201:401] + X[402:602]) / 3
    answers = open_model(run)(between)
    assert_allclose(answers.steps.prod(axis=1), answers.outputs.max(axis=1), rtol=1e-4)
    decision = explain_input(run, between[np.flatnonzero(answers.leaf != answers.answer_leaf)[0]])
    chances = [step.probability for step in decision.steps]
    assert np.prod(chances) == pytest.approx(decision.probability, rel=1e-4)
    assert min(chances) < 0.5
    assert decision.steps[-1].answer == decision.prediction
    assert f"The steps multiply to {decision.probability:.3f}." in str(decision)


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("savedmodel", {}),
        ("tflite", {"routing": "hard"}),
        ("tflite", {"quantize": "int8", "routing": "hard"}),
        ("tflite", {"quantize": "int8"}),
    ],
)
def test_exports_keep_the_answers_and_the_hierarchy(run, format, options, tmp_path):
    report = export(run, tmp_path / "m", format, data=DATA, **options)
    assert report.after["error_percent"] <= report.before["error_percent"] + 4
    if "quantize" not in options:
        found = predict(report.path, DATA, min_probability=0.9)
        wanted = predict(run, DATA, min_probability=0.9, routing=options.get("routing"))
        assert [row["prediction"] for row in found] == [row["prediction"] for row in wanted]


def test_groups_are_scored_as_they_are_predicted(run):
    rows, figures = (
        list(predict(run, DATA, min_probability=0.9)),
        evaluate(run, DATA, min_probability=0.9),
    )
    sizes = np.array([row["classes"] for row in rows])
    assert min(row["probability"] for row in rows) >= 0.9
    assert figures["group_mean_classes"] == sizes.mean() > 1
    assert figures["group_single_class_percent"] == 100 * (sizes == 1).mean()
    assert figures["group_right_percent"] > max(90, 100 - figures["error_percent"])


def test_a_users_file_names_the_questions_and_the_run_no_longer_needs_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pets().to_csv("pets.csv", index=False)
    (file := tmp_path / "h.json").write_text('["bird", {"=mammal": ["Cat", "dog"]}]')
    command = ["train", "pets.csv", "--target", "kind", "--out", "run", "--epochs", 2]
    assert softtree(*command, "--hierarchy", file, "--gates", "pooled").exit_code == 0
    found = json.loads(softtree("why", "run", "pets.csv", "--row", 1, "--json").stdout)
    assert found["steps"][0]["question"] == "bird or =mammal?"
    assert found["probability"] == pytest.approx(
        np.prod([s["probability"] for s in found["steps"]])
    )
    assert ",'=mammal,0." in softtree("predict", "run", "pets.csv", "--min-probability", 0.9).stdout
    assert softtree("explain", "run", "pets.csv", "--out", "r.html").exit_code == 0
    file.write_text('["cat", ["bird", "dog"]]')
    assert_one_message(softtree(*command, "--resume", "--hierarchy", file), "hierarchy was")
    file.write_text('["cat", "bird", "fish"]')
    refusal = softtree(*command, "--overwrite", "--hierarchy", file)
    assert refusal.stderr.endswith("Unknown: 'fish'. Missing: 'dog'.\n")
    file.unlink()
    assert "already finished" in softtree(*command, "--resume").stderr


def test_a_resumed_run_keeps_its_hierarchy_without_looking_again(tmp_path, monkeypatch):
    def stop(epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt

    settings, callback = Settings(gates="linear", epochs=3), keras.callbacks.LambdaCallback
    whole = train(DATA, tmp_path / "whole", settings)
    with pytest.raises(KeyboardInterrupt):
        train(DATA, tmp_path / "cut", settings, callbacks=[callback(on_epoch_begin=stop)])
    monkeypatch.delattr(hierarchies, "_with_dense_head")
    assert_same_weights(train(DATA, tmp_path / "cut", resume=True).model, whole.model)


def test_a_class_tree_is_searched_and_compared(tmp_path):
    search = tune(DATA, tmp_path / "s", Settings(epochs=1), {"gates": None}, max_trials=2)
    assert search.space.keys() == {"gates", "learning_rate"}
    assert search.best.settings["head"] == "class-tree"
    rows = compare(DATA, tmp_path / "c", Settings(epochs=1), heads=["class-tree", "mlp"]).rows
    assert len(rows) == 2

    model = SoftTreeHyperModel(
        settings=Settings(gates="linear", epochs=2), space={"dropout": [0.0, 0.1]}
    )
    tuner = keras_tuner.RandomSearch(
        model, "val_loss", 1, directory=tmp_path, executions_per_trial=2
    )
    tuner.search(X[:480], Y[:480], validation_data=(X[480:], Y[480:]), verbose=0)
    found = evaluate(tuner.get_best_models()[0], DATA)["cross_entropy"]
    assert found == pytest.approx(tuner.oracle.get_best_trials()[0].score, rel=0.2)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["--depth", 3, "--hierarchy", "induced"], "--depth does not apply with a --hierarchy"),
        (["--depth", 3, "--hierarchy-loss", 1], "applies only with a --hierarchy"),
        (["--head", "class-tree", "--task", "regression"], "needs classes"),
        (["--head", "forest", "--hierarchy", "induced"], "only to tree, class-tree"),
    ],
)
def test_what_does_not_fit_is_one_message(command, message, tmp_path):
    assert_one_message(softtree("train", *command, "--out", tmp_path / "out"), message)


def test_groups_need_a_hierarchy_and_why_needs_a_row_that_there_is(digits_run):
    dense = keras.Sequential([keras.Input((24,)), keras.layers.Dense(40, "softmax")])
    with pytest.raises(InputError, match="with a hierarchy"):
        predict(dense, DATA, min_probability=0.9)
    with pytest.raises(InputError, match="from 0 to 359"):
        why(Run(digits_run.path), "digits", row=360)

import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from keras_softtree import ClassTree, InputError, SoftTree, from_dense, induce_hierarchy
from keras_softtree.conversion import induction
from keras_softtree.converting import convert
from keras_softtree.inference import evaluate, predict
from keras_softtree.runs import Run
from keras_softtree.training import Settings, train
from tests.helpers import array, assert_one_message, randomise, softtree, write_class_folders
from tests.hierarchies.families import families, fitted, has_the_families
from tests.tables.pets import pets

X, Y = families()


def chain(*parts, shape=(12,)):
    return keras.Sequential([keras.Input(shape), *parts])


def graph(function, shape=(12,)):
    return keras.Model(inputs := keras.Input(shape), function(inputs))


@pytest.mark.parametrize(
    "head", [lambda: layers.Dense(6, "softmax"), lambda: SoftTree(num_classes=6, depth=3)]
)
def test_the_families_are_found_from_any_form_of_the_data(head):
    model = fitted(chain(layers.Dense(16), head()), X, Y)
    found = induce_hierarchy(model, X, Y)
    assert has_the_families(found)
    assert induce_hierarchy(model, X, np.eye(6)[Y]) == found
    assert induce_hierarchy(model, tf.data.Dataset.from_tensor_slices((X, Y)).batch(50)) == found
    assert json.loads(json.dumps(found)) == found


def test_a_class_with_no_rows_is_placed_by_its_weights():
    model = fitted(chain(layers.Dense(6, "softmax")), X, Y)
    assert has_the_families(induce_hierarchy(model, X[Y != 3], Y[Y != 3]))


def test_more_classes_than_wards_method_takes_are_halved_first(monkeypatch):
    monkeypatch.setattr(induction, "_MOST_WARD_MEMBERS", 5)
    x, y = families(classes=16, count=2, each=10)
    assert has_the_families(
        induce_hierarchy(fitted(chain(layers.Dense(16, "softmax")), x, y), x, y)
    )


MODELS = {
    "softmax": lambda: chain(
        layers.Dense(5, "relu"), layers.Dropout(0.5), layers.Dense(6, "softmax")
    ),
    "logits, no bias": lambda: chain(layers.Dense(6, use_bias=False)),
    "activation layer": lambda: chain(layers.Dense(6), layers.Activation("softmax")),
    "log-softmax": lambda: chain(layers.Dense(6, "log_softmax")),
    "residual": lambda: graph(lambda x: layers.Softmax()(layers.Dense(6)(x + layers.Dense(12)(x)))),
    "softmax as an op": lambda: graph(lambda x: keras.ops.softmax(layers.Dense(6)(x))),
    "nested chain": lambda: graph(chain(layers.Dense(4), layers.Dense(6, "softmax"))),
    "nested graph": lambda: chain(layers.BatchNormalization(), graph(layers.Dense(6))),
    "deeply nested": lambda: chain(
        graph(chain(layers.Dense(3), layers.Dense(6))), layers.Softmax()
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_dense_classifier_keeps_its_probabilities(name, tmp_path):
    model = randomise(MODELS[name](), scale=0.3)
    outputs, count = array(model(X)), len(model.layers)
    wanted = outputs if np.allclose(outputs.sum(axis=1), 1) else softmax(outputs, axis=1)
    readable = from_dense(model, X, Y)
    readable.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    assert_allclose(array(loaded(X)), wanted, atol=1e-5)
    assert isinstance(loaded.layers[-1], ClassTree)
    assert loaded.layers[-1].hierarchy == induce_hierarchy(model, X, Y)
    assert (loaded.count_params() - model.count_params(), len(model.layers)) in (
        (0, count),
        (6, count),
    )
    assert_allclose(array(model(X)), outputs)


def test_a_subclass_converts():
    class Own(keras.Model):
        def __init__(self):
            super().__init__()
            self.hidden, self.last = layers.Dense(4), layers.Dense(6)

        def call(self, x):
            return self.last(keras.ops.tanh(self.hidden(x)))

    wanted = softmax((model := Own())(X), axis=1)
    assert_allclose(from_dense(model, X, Y)(X), wanted, atol=1e-5)


def test_two_inputs_one_sigmoid_and_sequences_convert():
    inputs = {name: keras.Input((6,), name=name) for name in "ab"}
    model = keras.Model(inputs, layers.Dense(1)(layers.Concatenate()(list(inputs.values()))))
    x = {"a": X[:, :6], "b": X[:, 6:]}
    assert_allclose(array(from_dense(model, x, Y % 2)(x))[:, 1:], expit(array(model(x))), atol=1e-5)
    tagger, steps = chain(layers.Dense(6, "softmax"), shape=(None, 12)), X.reshape(-1, 3, 12)
    assert_allclose(from_dense(tagger, steps, Y.reshape(-1, 3))(steps), tagger(steps), atol=1e-5)


def test_the_users_groups_are_kept_and_the_data_splits_them():
    model, names = fitted(chain(layers.Dense(6, "softmax")), X, Y), list("abcdef")
    tree = from_dense(model, X, Y, hierarchy=[{"most": names[:4]}, "e", "f"], class_names=names)
    groups = tree.layers[-1].groups
    (node,) = groups.names
    sides = [set(groups.classes_at(2 * node + side).tolist()) for side in (1, 2)]
    assert sorted(sides, key=min) == [{0, 2}, {1, 3}]


@pytest.mark.parametrize(
    ("make", "y", "message"),
    [
        (lambda: chain(layers.Dense(6, "relu")), Y, "cannot be converted"),
        (lambda: chain(layers.Dense(6, "sigmoid")), Y, "cannot be converted"),
        (lambda: graph(lambda x: layers.Dense(6)(x) * 2), Y, "ends in a Multiply"),
        (lambda: chain(SoftTree(num_classes=6)), Y, "ends in a SoftTree"),
        (lambda: keras.Sequential([layers.Dense(6)]), Y, "trained"),
        (lambda: chain(layers.Dense(6)), Y + 1, "from 0 to 5"),
        (lambda: chain(layers.Dense(6)), Y[1:], "same number of rows"),
        (lambda: chain(layers.Dense(6)), None, "`y`"),
    ],
)
def test_what_cannot_be_converted_is_refused(make, y, message):
    with pytest.raises(InputError, match=message):
        from_dense(make(), X, y)


def test_the_command_makes_a_run_of_uncompiled_logits_with_the_datas_names(tmp_path):
    model = fitted(chain(layers.Dense(6)), X, Y, from_logits=True)
    chain(*model.layers).save(tmp_path / "m.keras")
    arrays = {"x_train": X, "y_train": Y, "x_test": X[:50], "y_test": Y[:50]}
    np.savez(data := tmp_path / "d.npz", **arrays, class_names=list("fedcba"))
    command = ["convert", tmp_path / "m.keras", data, "--out", tmp_path / "run"]
    assert "along one path" in softtree(*command).stdout
    run = Run(tmp_path / "run")
    assert (run.schema.class_names, run.history) == (tuple("fedcba"), [])
    assert has_the_families(run.schema.hierarchy.pairs)
    assert_allclose(run.model(X), softmax(model(X), axis=1), atol=1e-5)
    assert evaluate(run, data) == run.metrics["test"]
    assert softtree("prune", run.path, data, "--out", tmp_path / "same").exit_code == 0
    assert_one_message(softtree(*command), "already holds a run")


def test_folder_names_are_taken_only_in_an_order_that_the_model_bears_out(tmp_path):
    folder = write_class_folders(tmp_path / "photos")
    model = chain(layers.Rescaling(1 / 255), layers.Flatten(), layers.Dense(3), shape=(8, 8, 1))
    bright_rows = np.repeat(np.eye(8)[:, [0, 2, 4]], 8, axis=0)
    model.set_weights([bright_rows, np.zeros(3)])
    assert convert(model, folder, tmp_path / "a").schema.class_names == ("ant", "bee", "cat")
    model.set_weights([bright_rows[:, ::-1], np.zeros(3)])
    with pytest.raises(InputError, match="gives it to 'cat'"):
        convert(model, folder, tmp_path / "b")
    run = convert(model, folder, tmp_path / "b", class_names=["cat", "bee", "ant"])
    assert evaluate(run, folder)["error_percent"] == 0


@pytest.mark.filterwarnings("ignore:The object being serialized")
def test_a_model_that_would_not_load_leaves_no_run(tmp_path):
    model = chain(layers.Lambda(lambda x: 2 * x), layers.Dense(6))
    with pytest.raises(InputError, match="Cannot load"):
        convert(model, {"x": X, "y": Y}, tmp_path)
    assert not list(tmp_path.rglob("run.json"))


def test_a_tables_dense_run_converts_and_a_regression_does_not(tmp_path):
    settings = Settings(head="mlp", target="kind", ignore=["price"], epochs=2)
    dense = train(pets(), tmp_path / "dense", settings)
    run = convert(dense, pets(), tmp_path / "tree")
    assert list(predict(run, pets(seed=1))) == list(predict(dense, pets(seed=1)))
    model = chain(layers.Dense(6))
    model.compile("sgd", "mse")
    with pytest.raises(InputError, match="regression"):
        convert(model, {"x": X, "y": Y}, tmp_path / "no")
    assert not (tmp_path / "no").exists()

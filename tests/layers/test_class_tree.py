import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logsumexp, softmax

from keras_softtree import ClassTree, InputError, Readable, SoftForest, SoftTree
from tests.helpers import array, assert_same_weights, normal, randomise

SPARSE = "sparse_categorical_crossentropy"
both_gates = pytest.mark.parametrize("gates", ["pooled", "linear"])


def random_pairs(count, seed):
    random = np.random.default_rng(seed)
    parts = random.permutation(count).tolist()
    while len(parts) > 1:
        at = int(random.integers(len(parts) - 1))
        parts[at : at + 2] = [parts[at : at + 2]]
    return parts[0]


def model_of(hierarchy, gates, features=3, **options):
    tree = ClassTree(hierarchy, gates, **options)
    return randomise(keras.Sequential([keras.Input((features,)), tree]))


def naive(hierarchy, gates, values):
    """One row's probabilities, and its class along the likelier branches, by recursion."""
    order = [hierarchy]
    for gate in order:
        order += [side for side in gate if isinstance(side, list)]

    def logit(gate):
        if gates == "linear":
            return values[order.index(gate)]
        left, right = (logsumexp(values[keras.tree.flatten(side)]) for side in gate)
        return left - right

    def reach(node, chance):
        if not isinstance(node, list):
            return {node: chance}
        z = logit(node)
        return reach(node[0], chance * expit(z)) | reach(node[1], chance * expit(-z))

    node = hierarchy
    while isinstance(node, list):
        node = node[int(logit(node) < 0)]
    chances = reach(hierarchy, 1.0)
    return np.array([chances[k] for k in sorted(chances)]), node, [logit(gate) for gate in order]


@both_gates
@given(count=st.integers(2, 40), seed=st.integers(0, 99))
def test_every_way_through_the_tree_matches_the_naive_one(gates, count, seed):
    hierarchy, x = random_pairs(count, seed), normal(5, 3, seed=seed)
    tree = model_of(hierarchy, gates).layers[0]
    kernel, bias = tree.get_weights()
    rows = [naive(hierarchy, gates, values) for values in x.astype(float) @ kernel + bias]
    wanted, reached, logits = map(np.array, zip(*rows, strict=True))
    assert tree.hierarchy == hierarchy
    for training in (False, True):
        assert_allclose(array(tree(x, training=training)), wanted, atol=1e-5)
    assert_allclose(array(tree.gate_logits(x)), logits, atol=1e-4)
    in_order = np.array(keras.tree.flatten(hierarchy))
    assert_allclose(array(tree.leaf_probabilities(x)), wanted[:, in_order], atol=1e-5)
    assert_array_equal(in_order[array(tree.leaf_index(x))], reached)
    tree.routing = "hard"
    one_path = array(tree(x))
    assert_array_equal(one_path.argmax(axis=1), reached)
    assert_allclose(
        one_path.max(axis=1), np.maximum(wanted[range(5), reached], 1.001 / count), 1e-4
    )
    assert_allclose(one_path.sum(axis=1), 1, atol=1e-5)


def test_values_by_hand():
    pooled, linear = (ClassTree([[2, 0], 1], gates) for gates in ("pooled", "linear"))
    for tree, values in ((pooled, np.log([3, 4, 3.1])), (linear, np.log([3, 1 / 4]))):
        tree.build((None, 1))
        tree.set_weights([values[None], 0 * values])
    x = np.ones((1, 1), "float32")
    assert_allclose(array(pooled(x))[0], np.array([3, 4, 3.1]) / 10.1, rtol=1e-5)
    assert array(pooled.decision_path(x)).tolist() == [[0, 1, 3]]  # Not the likeliest class.
    assert_allclose(array(linear(x))[0], [0.6, 0.25, 0.15], rtol=1e-5)
    linear.routing = "hard"
    assert_allclose(array(linear(x))[0], [0.6, 0.2, 0.2], rtol=1e-5)
    assert np.isnan(array(linear(x * np.nan))).all()


def test_the_gradient_of_linear_gates_matches_finite_differences():
    hierarchy, x, y = random_pairs(9, 1), normal(6, 3), np.arange(6)
    model = model_of(hierarchy, "linear")
    kernel, bias = (weight.astype(float) for weight in model.get_weights())

    def loss(bias):
        rows = [naive(hierarchy, "linear", values)[0] for values in x @ kernel + bias]
        return -np.log(np.array(rows)[range(6), y]).mean()

    wanted = [(loss(bias + step) - loss(bias - step)) / 2e-5 for step in 1e-5 * np.eye(8)]
    model.compile(keras.optimizers.SGD(1.0), SPARSE)
    model.train_on_batch(x, y)
    assert_allclose(bias - model.get_weights()[1], wanted, atol=1e-4)


def test_pooled_gates_train_as_dense_does():
    model, x, y = model_of([[3, 1], [0, 2]], "pooled"), normal(8, 3), np.arange(8) % 4
    dense = keras.Sequential([keras.Input((3,)), keras.layers.Dense(4, "softmax")])
    dense.set_weights(model.get_weights())
    for each in (Readable(model), dense):
        each.compile("sgd", SPARSE)
        each.train_on_batch(x, y)
    assert_same_weights(model, dense, 1e-6)


@both_gates
def test_classes_start_even_and_saturated_gates_stay_finite(gates):
    model = keras.Sequential([keras.Input((3,)), ClassTree([0, [1, [2, [3, 4]]]], gates)])
    assert_allclose(array(model(np.zeros((1, 3)))), 0.2, rtol=1e-5)
    assert model.count_params() <= 4 * 5
    model.compile("sgd", SPARSE)
    x = 1e4 * normal(10, 3)
    assert np.isfinite(array(model.layers[0].gate_logits(x))).all()
    model.train_on_batch(x, np.arange(10) % 5)
    assert all(np.isfinite(weight).all() for weight in model.get_weights())


@pytest.mark.parametrize("make", [ClassTree, lambda pairs: SoftTree(hierarchy=pairs)])
def test_weights_of_another_hierarchy_are_refused(make, tmp_path):
    first, second = (
        keras.Sequential([keras.Input((2,)), make(pairs)]) for pairs in ([[0, 1], 2], [[0, 2], 1])
    )
    first.save_weights(path := tmp_path / "m.weights.h5")
    first.load_weights(path)
    with pytest.raises(ValueError, match="another hierarchy"):
        second.load_weights(path)


def blobs(rows=200):
    y = np.arange(rows) % 5
    return 3 * np.eye(5, dtype="float32")[y] + 0.3 * normal(rows, 5), y


@pytest.mark.parametrize("built", [True, False])
def test_readable_gives_a_users_own_tree_the_shape_and_teaches_its_gates(built, tmp_path):
    (x, y), tree = blobs(), SoftTree(depth=2, linear_leaves=True, num_classes=5)
    model = keras.Sequential([*[keras.Input((5,))] * built, tree])
    if built:
        model.compile("adam", SPARSE)
        model.train_on_batch(x, y)
        model.predict(x, verbose=0)
    hierarchy = ["d", {"odd": [["e", "a"], "c"]}, "b"]
    wrapper = Readable(model, hierarchy=hierarchy, class_names="abcde")
    wrapper.compile(keras.optimizers.Adam(0.05), SPARSE)
    wrapper.fit(x, y, epochs=8, verbose=0)
    assert tree.hierarchy == [3, [[[4, 0], 2], 1]]
    assert model.count_params() == 4 * 6 + 5 * 5 * 5
    assert_array_equal(np.array([3, 4, 0, 2, 1])[array(tree.leaf_index(x))], y)
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    Readable(loaded, hierarchy=hierarchy, class_names="abcde")  # The same shape keeps its weights.
    assert_allclose(array(loaded(x)), model.predict(x, verbose=0), atol=1e-5)
    assert loaded.layers[0].groups.names == {5: "odd"}


def test_the_hierarchy_loss_by_hand():
    tree = SoftTree(hierarchy=[[2, 0], 1], linear_leaves=True)
    model = Readable(keras.Sequential([keras.Input((1,)), tree]), path_loss=0, hierarchy_loss=2)
    tree.set_weights([np.log([[3, 1 / 4]]), np.zeros(2), np.zeros((3, 3, 1))])
    model.compile("sgd", SPARSE)
    wanted = np.log(3) - 2 * np.log([0.6, 0.25, 0.15]).mean()
    assert model.train_on_batch(np.ones((3, 1)), np.arange(3)) == pytest.approx(wanted, rel=1e-5)


def test_the_path_loss_leaves_taught_gates_alone():
    def gates_after_a_step(path_loss):
        tree = SoftTree(hierarchy=[0, 1, 2, 3, 4], linear_leaves=True, seed=1)
        model = Readable(keras.Sequential([keras.Input((5,)), tree]), path_loss=path_loss)
        model.compile("sgd", SPARSE)
        model.train_on_batch(*blobs())
        return tree.get_weights()

    without, with_it = map(gates_after_a_step, (0, 5))
    assert_allclose(without[0], with_it[0], atol=1e-7)
    assert np.abs(without[2] - with_it[2]).max() > 1e-3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SoftTree(depth=2, hierarchy=[0, 1]), "Leave out `depth`"),
        (lambda: SoftForest(hierarchy=[0, 1]), "no `hierarchy`"),
        (lambda: ClassTree([0, 1], "oblique"), "`gates`"),
        (lambda: Readable(keras.Sequential([SoftTree()]), hierarchy=[0, 1]), "Missing: 2, 3"),
        (lambda: Readable(keras.Sequential([SoftTree()]), hierarchy_loss=1), "needs a tree with"),
        (lambda: Readable(keras.Sequential([ClassTree([0, 1])]), path_loss=1), "no added terms"),
    ],
)
def test_what_does_not_fit_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_pooled_probabilities_are_the_softmax_for_thousands_of_classes():
    model, x = model_of(list(range(5000)), "pooled"), normal(2, 3)
    kernel, bias = model.get_weights()
    assert_allclose(array(model(x)), softmax(x @ kernel + bias, axis=1), atol=1e-6)
    assert model.layers[0].depth == 13

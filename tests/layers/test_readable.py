import keras
import numpy as np
import pytest
from keras import ops
from numpy.testing import assert_allclose, assert_array_equal

from keras_softtree import AnnealTemperature, InputError, Readable, SoftTree
from keras_softtree.layers.readable import terms
from keras_softtree.layers.readable.objective import Objective
from keras_softtree.trees import TreeShape
from tests.helpers import array, normal, randomise
from tests.layers import naive

STUMP = TreeShape.complete(1)
SPARSE = "sparse_categorical_crossentropy"


def tensor(values):
    return ops.convert_to_tensor(np.asarray(values, "float32"))


def table_of(reach, targets):
    return terms.leaf_table(reach, targets, ops.ones_like(reach[:, 0]))


def blobs(classes, rows):
    y = np.arange(rows) % classes
    return normal(classes, 8, seed=5)[y] * 2 + normal(rows, 8) * 0.4, y


def classifier(classes=4, depth=3, **arguments):
    tree = SoftTree(depth=depth, num_classes=classes, linear_leaves=True, **arguments)
    return keras.Sequential([keras.Input((8,)), keras.layers.Dense(16), tree])


def purity(model, x, y):
    leaf = array(model.layers[-1].leaf_index(model.layers[0](x)))
    return sum(np.bincount(y[leaf == index]).max() for index in set(leaf)) / len(y)


def added_loss(model, x, y, weights=None, loss=SPARSE, **arguments):
    trainee = Readable(model, **arguments)
    trainee.compile("sgd", loss)
    x, y, weights = tensor(x), tensor(y), None if weights is None else tensor(weights)
    outputs = trainee(x, training=True)
    total = trainee.compute_loss(x, y, outputs, weights)
    return float(array(total - trainee.compute_loss(x, y, outputs, weights, training=False)))


def test_terms_by_hand():
    reach = tensor(np.eye(2)[[0] * 5 + [1] * 5])
    targets = tensor(np.eye(2)[[0, 0, 0, 0, 1, 0, 1, 1, 1, 1]])
    entropy = array(
        terms.impurity(reach, targets, table_of(reach, targets), STUMP, "classes")
    ).mean()
    assert 1 - entropy / np.log(2) == pytest.approx(0.278, abs=5e-4)

    reach, values = tensor(np.eye(2)[[0, 0, 0, 1]]), tensor([[1], [2], [6], [9]])
    table = table_of(reach, values)
    assert_allclose(
        array(terms.impurity(reach, values, table, STUMP, "values")), [4, 1, 9, 0], atol=1e-4
    )
    divergence = 0.75 * np.log(1.5) + 0.25 * np.log(0.5)
    assert array(terms.imbalance(reach, table, STUMP, 1)).mean() == pytest.approx(
        divergence, abs=1e-5
    )

    reach, leaves = tensor([[0.25, 0.75]]), tensor(np.log([[[1, 1], [1, 3]]]))
    expected = 0.25 * np.log(2) + 0.75 * np.log(4)
    y = tensor([[1, 0]])
    found = terms.expected_loss(y, y, Objective("classes"), ops.softmax, reach, leaves)
    assert_allclose(array(found), [expected], 1e-6)


def test_one_sigmoid_has_the_entropy_of_two_classes():
    reach, yes = ops.softmax(tensor(normal(9, 2))), np.arange(9)[:, None] % 2
    one, two = (
        array(terms.impurity(reach, targets, table_of(reach, targets), STUMP, task))
        for targets, task in ((tensor(yes), "labels"), (tensor(np.c_[1 - yes, yes]), "classes"))
    )
    assert_allclose(one, two, rtol=1e-5)


@pytest.mark.parametrize("classes", [True, False])
def test_a_constant_table_gives_the_true_impurity_and_its_gradient(classes):
    targets = tensor(np.eye(3)[np.arange(12) % 3] if classes else normal(12, 3, seed=3) + 50)
    shape = TreeShape([7, 8, 4, 2])

    def at_level(reach):
        sums, sizes = ops.matmul(ops.transpose(reach), targets), ops.sum(reach, axis=0)[:, None]
        if classes:
            return -ops.sum(sums * ops.log(sums / sizes))
        return ops.sum(reach * ops.mean(ops.square(targets[:, None] - sums / sizes), axis=2))

    def exact(logits):
        reach = ops.softmax(logits)
        groups = ([0, 0, 0, 1], [0, 0, 1, 2])
        upper = [at_level(ops.matmul(reach, tensor(np.eye(g[-1] + 1)[g]))) for g in groups]
        return at_level(reach) + sum(upper) / 2

    def ours(logits):
        reach = ops.softmax(logits)
        table = ops.stop_gradient(table_of(reach, targets))
        return ops.sum(
            terms.impurity(reach, targets, table, shape, "classes" if classes else "values")
        )

    logits = tensor(normal(12, 4))
    assert_allclose(array(ours(logits)), array(exact(logits)), rtol=1e-4)
    wanted, found = (array(naive.gradients(f, normal(12, 4), [])[0]) for f in (exact, ours))
    assert_allclose(found, wanted, atol=1e-4)


def test_a_teacher_may_give_probabilities_or_logits():
    student, wanted = tensor([[0.5, 0.5]]), np.array([[0.9, 0.1]])
    divergence = 4 * (0.75 * np.log(1.5) + 0.25 * np.log(0.5))  # Softened, 0.9 becomes 0.75.
    for teacher in (wanted, np.log(wanted) + 7):
        assert_allclose(array(terms.distillation(student, tensor(teacher), 2)), divergence, 1e-4)


@pytest.mark.parametrize(
    ("classes", "depth", "batch", "floor"), [(4, 3, 32, 0.99), (40, 7, 8, 0.85)]
)
def test_one_line_makes_leaves_pure(classes, depth, batch, floor, tmp_path):
    x, y = blobs(classes, 400)
    plain = classifier(classes, depth)
    model = Readable(plain)
    model.compile(keras.optimizers.Adam(0.01), SPARSE, metrics=["accuracy"])
    history = model.fit(
        x, y, batch_size=batch, epochs=10, validation_data=(x, y), verbose=0
    ).history
    assert history["val_accuracy"][-1] > 0.97
    assert purity(plain, x, y) > floor

    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    assert type(loaded) is keras.Sequential
    assert_array_equal(array(loaded(x)), array(plain(x)))
    keras.saving.save_model(model, tmp_path / "wrapper.keras")
    assert_array_equal(
        array(keras.saving.load_model(tmp_path / "wrapper.keras")(x)), array(plain(x))
    )


def test_regression_leaves_lose_variance():
    x = normal(512, 8)
    y = x[:, :1] + x[:, 1:2]  # One linear leaf would do, so only the term moves the gates.

    def variance_within_leaves(weight):
        keras.utils.set_random_seed(0)
        tree = SoftTree(depth=3, units=1, linear_leaves=True)
        model = Readable(keras.Sequential([tree]), information_gain=weight)
        model.compile(keras.optimizers.Adam(0.03), "mse")
        model.fit(x, y[:, 0], epochs=15, verbose=0)
        leaf = array(tree.leaf_index(x))
        return sum(y[leaf == index].var() * (leaf == index).mean() for index in set(leaf))

    strong, default, none = map(variance_within_leaves, (1, None, 0))
    assert strong < 0.5 * none
    assert strong < default < none


def test_a_sample_weight_counts_as_that_many_rows():
    (x, y), model = blobs(4, 6), randomise(classifier(), scale=0.2)
    weights = np.array([2, 0, 1, 3, 0, 0])
    repeated = added_loss(model, x.repeat(weights, 0), y.repeat(weights), leaf_balance=1)
    assert added_loss(model, x, y, weights, leaf_balance=1) == pytest.approx(repeated, rel=1e-4)


def test_sparse_column_and_one_hot_labels_agree():
    (x, y), model = blobs(4, 12), classifier()
    sparse = added_loss(model, x, y)
    assert sparse > 1
    assert added_loss(model, x, y[:, None]) == pytest.approx(sparse, rel=1e-5)
    assert added_loss(model, x, np.eye(4)[y], loss="categorical_crossentropy") == pytest.approx(
        sparse
    )


@pytest.mark.parametrize("term", ["information_gain", "path_loss", "leaf_balance"])
@pytest.mark.parametrize("scale", [1, 10_000])
def test_each_term_is_finite_and_changes_the_step(term, scale):
    x = np.random.default_rng(0).integers(0, 3, (16, 8)).astype("float32") * scale

    def stepped(weight):
        plain = randomise(classifier(), scale=0.3)
        model = Readable(plain, **{"information_gain": 0, "path_loss": 0, term: weight})
        model.compile("sgd", SPARSE, run_eagerly=keras.backend.backend() != "jax")
        assert np.isfinite(model.train_on_batch(x, np.arange(16) % 4))
        return array(plain.layers[-1].gates.kernel)

    assert np.isfinite(stepped(1)).all()
    assert scale > 1 or np.abs(stepped(1) - stepped(0)).max() > 1e-5


def test_a_student_follows_its_teacher_which_stays_as_it_was():
    x, y = blobs(4, 128)
    teacher = randomise(keras.Sequential([keras.Input((8,)), keras.layers.Dense(4, "softmax")]))
    before = teacher.get_weights()
    model = Readable(classifier(), teacher=teacher, distillation=100)
    model.compile(keras.optimizers.AdamW(0.02, weight_decay=0.1), SPARSE)
    model.fit(x, y, epochs=25, verbose=0)
    taught = array(teacher(x)).argmax(axis=1)
    assert (taught == y).mean() < 0.6
    assert (array(model(x)).argmax(axis=1) == taught).mean() > 0.9
    assert_array_equal(teacher.get_weights()[0], before[0])


def test_annealing_reaches_its_temperature_and_stops():
    (x, y), model = blobs(4, 8), classifier()
    cold = classifier(temperature=0.25)
    cold.set_weights(model.get_weights())
    model.compile(keras.optimizers.SGD(0.0), SPARSE)
    model.fit(x, y, epochs=3, callbacks=[AnnealTemperature(0.25, epochs=2)], verbose=0)
    assert_allclose(array(model(x)), array(cold(x)), atol=1e-5)


def test_models_that_it_cannot_train_are_named():
    x, y = blobs(4, 8)
    with pytest.raises(InputError, match="has none"):
        Readable(keras.Sequential([keras.layers.Dense(2)]))
    with pytest.raises(InputError, match="output is that of a SoftTree"):
        added_loss(keras.Sequential([SoftTree(units=3), keras.layers.Dense(4, "softmax")]), x, y)


def test_an_upper_level_is_balanced_whatever_happens_below_it():
    def divergence(leaves):
        reach = tensor(np.eye(4)[leaves])
        table = table_of(reach, reach)
        return array(terms.imbalance(reach, table, TreeShape.complete(2), level=1)).mean()

    assert divergence([0, 0, 2, 3]) == pytest.approx(0, abs=1e-5)
    assert divergence([0, 0, 1, 1]) == pytest.approx(np.log(2), abs=1e-5)

"""What Keras users do with any layer or model, done alike to Keras's own and to ours.

`Dense` and `keras.Model` are among the cases, so each test states what Keras really does.
"""

import contextlib
import inspect

import keras
import numpy as np
import pytest
import scipy.sparse
from keras import losses, ops
from numpy.testing import assert_allclose, assert_array_equal

from keras_softtree import (
    AnnealTemperature,
    InputError,
    Readable,
    SoftForest,
    SoftTree,
    set_routing,
)
from tests.helpers import array, assert_same_weights, normal, randomise
from tests.layers.catalog import LAYERS

BACKEND = keras.backend.backend()
SPARSE = "sparse_categorical_crossentropy"
X = normal(24, 4)
Y = X[:, :3].argmax(axis=1)

WITH_DENSE = {"Dense": lambda: keras.layers.Dense(3), **LAYERS}
for internal in ("table-features", "oblivious-trees", "boosted-forest"):
    del WITH_DENSE[internal]  # It takes only a table's codes.
HEADS = {
    "Dense": lambda units, **options: keras.layers.Dense(units, **options),
    "tree": lambda units, **options: SoftTree(depth=2, units=units, linear_leaves=True, **options),
    "forest": lambda units, **options: SoftForest(num_trees=2, depth=2, units=units, **options),
}

every_layer = pytest.mark.parametrize("name", WITH_DENSE)
every_model = pytest.mark.parametrize("head", HEADS)
on_tensorflow = pytest.mark.skipif(BACKEND != "tensorflow", reason="TensorFlow's own feature")


def model_of(head, units=3, activation="softmax", front=None):
    """A `keras.Model` that ends in Dense, or a `Readable` that ends in a tree."""
    keras.utils.set_random_seed(0)
    front = front or [keras.Input((4,)), keras.layers.Dense(5)]
    model = keras.Sequential([*front, HEADS[head](units, activation=activation)])
    return model if head == "Dense" else Readable(model)


def compiled(head, loss=SPARSE, optimizer="adam", **options):
    model = model_of(head, **options)
    model.compile(optimizer, loss, run_eagerly=BACKEND == "tensorflow")
    return model


def plain(model):
    return getattr(model, "model", model)


def training_loss(model, x, y, weights=None):
    x, y, weights = (a if a is None else ops.convert_to_tensor(a) for a in (x, y, weights))
    return float(array(model.compute_loss(x, y, model(x, training=True), weights)))


@every_layer
@pytest.mark.parametrize("when", ["by argument", "before building", "after"])
def test_a_frozen_layer_does_not_change(name, when):
    layer = WITH_DENSE[name]()
    if when == "by argument":  # As when a frozen layer is loaded from a file.
        layer = type(layer).from_config(layer.get_config() | {"trainable": False})
    elif when == "before building":
        layer.trainable = False
    others = [keras.layers.Flatten(), keras.layers.Dense(2), SoftTree(depth=1, units=1)]
    model = keras.Sequential([keras.Input((4,)), layer, *others])
    if when == "after":
        layer.trainable = False
    before, last = layer.get_weights(), others[-1].get_weights()
    model.compile("adamw", "mse", run_eagerly=BACKEND == "tensorflow")
    model.fit(X, X[:, :1], verbose=0, callbacks=[AnnealTemperature(0.5, 1)])
    for old, new in zip(before, layer.get_weights(), strict=True):
        assert_array_equal(old, new)
    assert np.abs(others[-1].get_weights()[0]).sum() > 1.8 * np.abs(last[0]).sum()


@every_layer
@pytest.mark.skipif(BACKEND == "torch", reason="Keras has no sparse tensors on PyTorch")
def test_sparse_rows_give_the_answers_of_dense_ones(name):
    model = randomise(keras.Sequential([keras.Input((4,), sparse=True), WITH_DENSE[name]()]))
    rows = X * (X > 0)
    found = model.predict(scipy.sparse.csr_matrix(rows), verbose=0)
    assert_allclose(found, array(model.layers[0](rows)), atol=1e-5)
    if model.trainable_weights:
        model.compile("sgd", "mse")
        model.fit(scipy.sparse.csr_matrix(rows), found * 0, verbose=0)
        assert np.square(array(model.layers[0](rows))).sum() < np.square(found).sum()


@every_layer
@on_tensorflow
def test_ragged_rows_are_refused(name):
    import tensorflow as tf

    rows = tf.RaggedTensor.from_row_lengths(X[:3], [1, 2])
    with pytest.raises((TypeError, ValueError), match=None if name == "Dense" else "ragged"):
        WITH_DENSE[name]()(rows)


@pytest.mark.parametrize("name", [name for name in WITH_DENSE if not name.endswith("leaf")])
def test_sequences_keep_their_axes_and_their_mask(name):
    layer, x = WITH_DENSE[name](), X.reshape(6, 4, 4).copy()
    x[:, 2:] = 0
    model = keras.Sequential([keras.layers.Masking(), layer, keras.layers.GlobalAveragePooling1D()])
    found = array(model(x))
    each = array(layer(x[:, :2].reshape(12, 4))).reshape(6, 2, -1)
    assert_allclose(found, each.mean(axis=1), atol=1e-5)


@pytest.mark.parametrize(
    "name", [name for name in WITH_DENSE if name not in ("classic-tree", "rule-tree")]
)
@pytest.mark.skipif(BACKEND != "tensorflow", reason="Elsewhere, Dense too gives float32")
def test_float64_keeps_its_precision(name):
    keras.config.set_dtype_policy("float64")
    model = randomise(keras.Sequential([keras.Input((4,), dtype="float64"), WITH_DENSE[name]()]))
    x = X.astype("float64")
    for training in (False, True):
        assert array(model(x, training=training)).dtype == np.float64
    if name != "constant-leaf":
        assert 0 < np.abs(array(model(x + 1e-10)) - array(model(x))).max() < 1e-8


@every_model
@pytest.mark.parametrize("policy", ["float64", "mixed_float16", "mixed_bfloat16"])
def test_other_precisions_train_to_about_the_same_loss(head, policy):
    if (BACKEND, policy) == ("jax", "float64"):
        pytest.skip("JAX has float64 only as a global option")
    exact = compiled(head)
    keras.config.set_dtype_policy(policy)
    model = compiled(head)
    model.set_weights(exact.get_weights())
    assert model.train_on_batch(X, Y) == pytest.approx(exact.train_on_batch(X, Y), rel=0.02)


@every_model
@pytest.mark.parametrize("activation", ["sigmoid", "relu", "softmax", keras.activations.tanh])
def test_the_activation_is_applied_last_and_is_saved(head, activation, tmp_path):
    model, linear = model_of(head, activation=activation), model_of(head, activation=None)
    plain(linear).set_weights(plain(model).get_weights())
    model.save(tmp_path / "m.keras")
    expected = array(keras.activations.get(activation)(linear(X)))
    assert_allclose(array(keras.saving.load_model(tmp_path / "m.keras")(X)), expected, atol=1e-6)


@every_model
def test_a_sigmoid_head_learns_a_yes_or_no(head):
    model = model_of(head, units=1, activation="sigmoid")
    model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy")
    x = X + np.sign(X)  # No row lies near the boundary.
    model.fit(x, x[:, 0] > 0, epochs=40, verbose=0)
    assert_array_equal(model.predict(x, verbose=0)[:, 0] > 0.5, x[:, 0] > 0)


@every_model
def test_a_weights_file_resumes_training_exactly(head, tmp_path):
    first, second, path = compiled(head), compiled(head), tmp_path / "m.weights.h5"
    first.fit(X, Y, batch_size=8, verbose=0)
    first.save_weights(path)
    second.train_on_batch(X[:4], Y[:4])
    second.load_weights(path)
    for model in (first, second):
        model.train_on_batch(X, Y)
    assert int(array(second.optimizer.iterations)) == 4
    assert_same_weights(first, second, 1e-7)


@every_model
def test_the_plain_model_and_its_wrapper_load_each_others_weights(head, tmp_path):
    trained, path = compiled(head), tmp_path / "m.weights.h5"
    trained.train_on_batch(X, Y)
    for source, target in ((trained, plain(model_of(head))), (plain(trained), model_of(head))):
        source.save_weights(path)
        target.load_weights(path)
        assert_same_weights(plain(target), plain(trained))


@every_model
def test_backup_and_restore_ends_as_an_uninterrupted_fit(head, tmp_path):
    def stop(epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt

    def fit(*callbacks):
        model = compiled(head)
        with contextlib.suppress(KeyboardInterrupt):
            model.fit(X, Y, epochs=3, shuffle=False, verbose=0, callbacks=list(callbacks))
        return model

    backup = keras.callbacks.BackupAndRestore
    fit(backup(tmp_path / "b"), keras.callbacks.LambdaCallback(on_epoch_begin=stop))
    resumed = fit(backup(tmp_path / "b"))
    assert resumed.history.epoch == [2]
    assert_same_weights(resumed, fit(), 1e-6)


ONE_HOT, POSITIVE = np.eye(3, dtype="float32")[Y], np.abs(X[:, :3]) + 0.5


def success_mse(y, predicted):  # Its name has "cce" in it.
    return ops.mean(ops.square(y - predicted), axis=-1)


LOSSES = [
    (SPARSE, "softmax", Y),
    (losses.SparseCategoricalCrossentropy(from_logits=True), None, Y),
    (losses.SparseCategoricalCrossentropy(ignore_class=1), "softmax", Y),
    (losses.SparseCategoricalCrossentropy(True, ignore_class=-1), None, Y - 1),
    (losses.SparseCategoricalCrossentropy(reduction="sum"), "softmax", Y[:, None]),
    (losses.CategoricalCrossentropy(reduction="mean_with_sample_weight"), "softmax", ONE_HOT),
    (losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.3), None, ONE_HOT),
    (losses.CategoricalFocalCrossentropy(), "softmax", ONE_HOT),
    (losses.KLDivergence(), "softmax", ONE_HOT),
    ("binary_crossentropy", "sigmoid", ONE_HOT),
    (losses.BinaryCrossentropy(from_logits=True, label_smoothing=0.2), None, ONE_HOT),
    (losses.BinaryFocalCrossentropy(), "sigmoid", ONE_HOT),
    (losses.Dice(axis=-1), "sigmoid", ONE_HOT),
    (losses.Tversky(axis=-1), "sigmoid", ONE_HOT),
    (losses.CategoricalHinge(), None, ONE_HOT),
    (losses.Hinge(), None, 2 * ONE_HOT - 1),
    (losses.SquaredHinge(), None, 2 * ONE_HOT - 1),
    (losses.MeanSquaredError(), None, POSITIVE),
    (losses.MeanAbsoluteError(), None, POSITIVE),
    (losses.MeanAbsolutePercentageError(), None, POSITIVE),
    (losses.MeanSquaredLogarithmicError(), "softplus", POSITIVE),
    (losses.Poisson(), "exponential", POSITIVE),
    (losses.Huber(delta=0.3), None, POSITIVE),
    (losses.LogCosh(), None, POSITIVE),
    (losses.CosineSimilarity(), None, POSITIVE),
    (success_mse, None, POSITIVE),
    *(
        (getattr(losses, name)(), "softmax", Y)
        for name in ("SparseCategoricalFocalCrossentropy", "CategoricalGeneralizedCrossEntropy")
        if hasattr(losses, name)
    ),
]
REFUSED = [losses.CTC(), losses.Circle()]


def test_the_list_has_every_stock_loss():
    stock = {kind for kind in vars(losses).values() if inspect.isclass(kind)} - {losses.Loss}
    assert stock <= {type(loss) for loss in [*(row[0] for row in LOSSES), *REFUSED]}


@pytest.mark.parametrize(
    ("loss", "activation", "y"), LOSSES, ids=[getattr(r[0], "name", r[0]) for r in LOSSES]
)
def test_each_leaf_and_each_tree_is_scored_by_the_compiled_loss(loss, activation, y):
    """If all leaves equal a Dense layer, each term equals its loss, with every option."""
    weights, dense = np.linspace(0, 2, len(X), dtype="float32"), keras.layers.Dense(3, activation)
    reference = randomise(keras.Sequential([keras.Input((4,)), dense]), scale=0.5)
    reference.compile("sgd", loss)
    expected = training_loss(reference, X, y, weights)
    shared = {"depth": 2, "units": 3, "linear_leaves": True, "activation": activation}
    for tree, terms in (
        (SoftTree(**shared), {"information_gain": 0, "path_loss": 3}),
        (SoftForest(num_trees=2, **shared), {"path_loss": 1, "tree_loss": 2}),
    ):
        model = Readable(keras.Sequential([keras.Input((4,)), tree]), **terms)
        copies = [[part.T] * tree.leaves.num_leaves for part in dense.get_weights()]
        tree.leaves.set_weights(list(map(np.array, copies)))
        model.compile("sgd", loss)
        assert training_loss(model, X, y, weights) == pytest.approx(4 * expected, rel=1e-4)

    model = compiled("tree", loss, keras.optimizers.SGD(1e-4), activation=activation)
    assert np.isfinite([model.train_on_batch(X, y) for _ in range(2)]).all()


@pytest.mark.parametrize("loss", REFUSED, ids=lambda loss: loss.name)
def test_losses_with_no_target_for_each_row_are_refused(loss):
    with pytest.raises(InputError, match="CTC and circle"):
        compiled("tree", loss, activation=None).fit(X, Y, verbose=0)


@every_model
def test_logits_train_as_probabilities_do(head):
    logits = compiled(head, losses.SparseCategoricalCrossentropy(True), "sgd", activation=None)
    probabilities = compiled(head, optimizer="sgd")
    for model in (logits, probabilities):
        model.train_on_batch(X, Y)
    assert_same_weights(logits, probabilities, 1e-5)


@every_model
def test_ignored_rows_train_as_if_they_were_not_there(head):
    ignoring = compiled(head, losses.SparseCategoricalCrossentropy(ignore_class=0), "sgd")
    ignoring.train_on_batch(X, Y)
    without = compiled(head, optimizer="sgd")
    without.train_on_batch(X[Y != 0], Y[Y != 0])
    assert_same_weights(plain(ignoring), plain(without), 1e-5)


@every_model
def test_masked_steps_train_as_if_they_were_not_there(head):
    def trained(words, labels):
        keras.utils.set_random_seed(0)
        front = [keras.Input((None,), dtype="int32"), keras.layers.Embedding(9, 4, mask_zero=True)]
        model = model_of(head, front=front)
        model.compile("sgd", SPARSE)
        model.train_on_batch(words, labels)
        return plain(model)

    words, labels, padding = np.arange(24).reshape(6, 4) % 8 + 1, Y.reshape(6, 4), ((0, 0), (0, 3))
    padded = trained(np.pad(words, padding), np.pad(labels, padding))
    assert_same_weights(padded, trained(words, labels), 1e-5)


@every_model
def test_two_models_in_one_step_each_get_their_own_loss(head):
    def pair():
        return compiled(head), randomise(compiled(head), scale=0.3)

    x, y = map(ops.convert_to_tensor, (X, Y))
    models = pair()
    outputs = [model(x, training=True) for model in models]
    models[0](-x, training=True)  # Nor does another call of the same model get in the way.
    found = [array(m.compute_loss(x, y, own)) for m, own in zip(models, outputs, strict=True)]
    assert_allclose(found, [training_loss(model, X, Y) for model in pair()], rtol=1e-6)


def test_outputs_that_readable_did_not_return_are_refused():
    model = compiled("tree")
    with pytest.raises(InputError, match="very tensor"):
        model.compute_loss(X, ops.convert_to_tensor(Y), model(X, training=True) + 0.0)


@every_model
@on_tensorflow
def test_tf_saved_model_save(head, tmp_path):
    import tensorflow as tf

    model = model_of(head)
    model.compile("adam", SPARSE)
    model.fit(X, Y, verbose=0)
    serve = tf.function(lambda x: {"y": model(x)}, [tf.TensorSpec((None, 4))], autograph=False)
    tf.saved_model.save(model, tmp_path, serve)
    found = tf.saved_model.load(tmp_path).signatures["serving_default"](x=tf.constant(X))
    assert_allclose(found["y"], model(X), atol=1e-6)


def default_classes():
    return keras.Sequential([keras.Input((4,)), SoftTree(depth=2, linear_leaves=True)])


@on_tensorflow
def test_labels_past_the_default_classes_are_named_under_xla():
    model = default_classes()
    model.compile("adam", SPARSE, jit_compile=True)
    assert model.fit(X, Y, verbose=0).history.keys() == {"loss"}
    assert np.isscalar(model.evaluate(X, Y, verbose=0))
    with pytest.raises(InputError, match="num_classes"):
        model.fit(X, np.arange(24), verbose=0)


def test_readable_names_labels_past_the_classes_before_any_step():
    model = Readable(default_classes())
    model.compile("adam", SPARSE)
    with pytest.raises(InputError, match=r"label 23 .* `num_classes`"):
        model.fit(X, np.arange(24), verbose=0)
    assert int(array(model.optimizer.iterations)) == 0


@every_model
def test_a_saved_model_keeps_its_loss_and_optimizer(head, tmp_path):
    model = compiled(head)
    model.train_on_batch(X, Y)
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    assert (loaded.loss, loaded.input_shape) == (SPARSE, model.input_shape)
    for ours, theirs in zip(loaded.optimizer.variables, model.optimizer.variables, strict=True):
        assert_array_equal(array(ours), array(theirs))


def test_a_custom_loss_does_not_keep_the_plain_model_from_loading(tmp_path):
    compiled("tree", success_mse, activation=None).save(tmp_path / "m.keras")
    assert not keras.saving.load_model(tmp_path / "m.keras").compiled


@every_model
def test_a_loss_can_be_given_by_the_outputs_name(head):
    inputs = keras.Input((4,))
    model = keras.Model(inputs, HEADS[head](3, activation="softmax", name="kind")(inputs))
    model = model if head == "Dense" else Readable(model)
    model.compile("sgd", {"kind": SPARSE})
    assert model.train_on_batch(X, Y) > 0.5


def test_readable_refuses_to_be_ignored_or_to_ignore():
    class OwnLoss(keras.Sequential):
        def compute_loss(self, *arguments, **options):
            return 1000 + super().compute_loss(*arguments, **options)

    with pytest.raises(InputError, match="`compute_loss`"):
        Readable(OwnLoss([SoftTree()]))
    with pytest.raises(InputError, match="outermost"):
        keras.Sequential([keras.Input((4,)), model_of("tree")])(X, training=True)


def test_set_routing_reaches_the_wrapped_models_predict():
    model = model_of("tree")
    soft = model.model.predict(X, verbose=0)
    set_routing(model, "hard")
    assert_allclose(model.model.predict(X, verbose=0), array(model(X)), atol=1e-6)
    assert np.abs(soft - array(model(X))).max() > 0.01

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import keras_softtree
from keras_softtree import Readable, SoftTree, TreeLayer
from keras_softtree.layers.table_features import Feature, TableFeatures
from tests.helpers import array, normal
from tests.layers.catalog import LAYERS, model_of

every_layer = pytest.mark.parametrize("name", LAYERS)


def test_the_catalog_has_every_layer():
    public = {getattr(keras_softtree.layers, name) for name in keras_softtree.layers.__all__}
    layers = {x for x in public if isinstance(x, type) and issubclass(x, keras.Layer)}
    assert {type(make()) for make in LAYERS.values()} == layers - {Readable, TreeLayer}


@every_layer
def test_a_saved_model_loads_with_no_custom_objects(name, tmp_path):
    model, x = model_of(name), normal(5, 4)
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    assert loaded.layers[0].get_config() == model.layers[0].get_config()
    assert_array_equal(array(loaded(x)), array(model(x)))
    assert loaded.output_shape[1:] == tuple(model(x).shape[1:])


@every_layer
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision(name, policy):
    x = normal(5, 4)
    exact = array(model_of(name)(x))
    keras.config.set_dtype_policy(policy)
    model = model_of(name)
    outputs = model(x)
    stays_exact = getattr(model.layers[0], "num_classes", None) or not model.trainable_weights
    stays_exact = stays_exact or name == "boosted-forest"
    dtype = "float32" if stays_exact else policy[6:]
    assert keras.backend.standardize_dtype(outputs.dtype) == model.outputs[0].dtype == dtype
    assert_allclose(array(keras.ops.cast(outputs, "float32")), exact, atol=0.05)
    assert all(weight.dtype == "float32" for weight in model.trainable_weights)


@every_layer
@pytest.mark.skipif(keras.backend.backend() == "torch", reason="PyTorch does not use XLA")
def test_xla_predicts_the_same_and_trains(name):
    model, x = model_of(name), normal(8, 4)
    if not model.layers[-1].supports_jit:
        pytest.skip("Keras leaves XLA off for this layer.")
    model.compile("sgd", "mse", jit_compile=True)
    before = model.predict(x, verbose=0)
    assert model.jit_compile
    assert_allclose(before, array(model(x)), atol=1e-5)
    if model.trainable_weights:
        model.fit(x, before * 0, verbose=0)
        assert (model.predict(x, verbose=0) != before).any()


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.hidden = SoftTree(depth=2, units=4, linear_leaves=True)
        self.head = SoftTree(depth=2, num_classes=2, keep_probability=0.9)

    def call(self, x):
        return self.head(self.hidden(x))


def functional():
    inputs = keras.Input((2,))
    return keras.Model(inputs, SoftTree(depth=3, num_classes=2, linear_leaves=True)(inputs))


@pytest.mark.parametrize(
    "make", [Subclassed, functional, lambda: keras.Sequential([SoftTree(num_classes=2)])]
)
def test_two_blobs_in_33_rows_are_both_predicted(make):
    y = np.arange(33) % 2
    x, model = normal(33, 2) * 0.3 + 2 * y[:, None] - 1, make()
    model.compile(keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy")
    model.fit(x, y, batch_size=32, epochs=20, verbose=0)
    assert_array_equal(model.predict(x, verbose=0).argmax(axis=1), y)


def test_soft_targets_are_learned():
    model, x = keras.Sequential([SoftTree(depth=2, num_classes=2)]), normal(64, 3)
    model.compile(keras.optimizers.Adam(0.03), "categorical_crossentropy")
    model.fit(x, np.tile([0.7, 0.3], (64, 1)), epochs=120, verbose=0)
    assert_allclose(model.predict(x, verbose=0)[:, 0], 0.7, atol=0.02)


def test_a_sine_of_one_feature_is_fitted():
    x = np.linspace(-3, 3, 128, dtype="float32")[:, None]
    model = keras.Sequential([SoftTree(depth=3, units=1, linear_leaves=True)])
    model.compile(keras.optimizers.Adam(0.03), "mse")
    for _ in range(400):
        model.train_on_batch(x, np.sin(x))
    assert np.abs(model.predict(x, verbose=0) - np.sin(x)).mean() < 0.03


@pytest.mark.skipif(keras.backend.backend() == "torch", reason="PyTorch does not use XLA")
def test_xla_does_not_optimise_away_the_check_for_nan():
    model = keras.Sequential([keras.Input((1,)), TableFeatures([Feature(0, "missing")])])
    model.compile(jit_compile=True)
    x = np.array([[np.nan], [-np.inf], [0], [np.inf]])
    assert model.predict(x, verbose=0).ravel().tolist() == [1, 0, 0, 0]

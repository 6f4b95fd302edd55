"""Every format against Keras, for each kind of model."""

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from numpy.testing import assert_allclose, assert_array_equal

from keras_softtree import InputError, Readable, SoftTree
from keras_softtree.export import export
from keras_softtree.models import assemble, conv_backbone, wide_resnet
from tests.helpers import array, normal, randomise
from tests.layers.catalog import LAYERS, model_of


def tflite_outputs(path, **inputs):
    interpreter = Interpreter(model_path=str(path))
    operators = {op["op_name"] for op in interpreter._get_ops_details()}
    assert not any(name.startswith("Flex") or name == "CUSTOM" for name in operators)
    return interpreter.get_signature_runner()(**inputs)


def onnx_outputs(path, **inputs):
    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def assert_formats_agree(model, x, folder, expected=None, **options):
    expected = array(model(x)) if expected is None else expected
    saved = tf.saved_model.load(str(export(model, folder / "model", **options).path))
    lite = export(model, folder / "model.tflite", "tflite", **options).path
    onnx = export(model, folder / "model.onnx", "onnx", **options).path
    for rows in (1, len(x)):
        served = saved.signatures["serving_default"](inputs=tf.constant(x[:rows]))
        small = tflite_outputs(lite, inputs=x[:rows])
        name = "value" if "value" in served else "probabilities"
        assert_allclose(served[name], expected[:rows], atol=1e-5, rtol=0)
        assert_allclose(small[name], expected[:rows], atol=1e-4, rtol=0)
        portable = onnx_outputs(onnx, inputs=x[:rows])
        assert_allclose(portable[name], expected[:rows], atol=1e-4, rtol=0)
        for found in (small, portable):
            assert set(served) - {"class_name"} == set(found)
            for key in ("leaf", "class_index"):
                assert_array_equal(served.get(key), found.get(key))
    return served


@pytest.mark.parametrize("name", LAYERS)
def test_every_layer(name, tmp_path):
    assert_formats_agree(model_of(name), normal(7, 4), tmp_path)


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("depth", [1, 5, 10])
def test_depths_and_leaves(depth, linear, tmp_path):
    tree, x = SoftTree(depth=depth, linear_leaves=linear, keep_probability=0.5), normal(7, 6)
    model = randomise(keras.Sequential([keras.Input((6,)), keras.layers.Dropout(0.5), tree]))
    served = assert_formats_agree(model, x, tmp_path)
    assert_array_equal(served["leaf"], array(tree.decision_path(x))[:, -1] - (2**depth - 1))
    assert_array_equal(served["class_index"], array(model(x)).argmax(axis=1))


@pytest.mark.parametrize("backbone", [conv_backbone, wide_resnet])
def test_backbones(backbone, tmp_path):
    stages = [lambda images: backbone(images, 12, dropout=0.5), SoftTree(linear_leaves=True)]
    model, x = assemble((8, 8, 3), stages), normal(16, 8, 8, 3)
    for _ in range(20):
        model(x, training=True)  # Moves the batch statistics off their starting values.
    assert_formats_agree(model, x, tmp_path)


def test_a_model_trained_in_mixed_precision_exports_in_float32_and_stays_mixed(tmp_path):
    def make():
        return assemble((8, 8, 1), [conv_backbone, SoftTree(depth=3, linear_leaves=True)])

    exact, x = make(), normal(7, 8, 8, 1)
    keras.config.set_dtype_policy("mixed_bfloat16")
    model = make()
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(x, np.arange(7), verbose=0)
    exact.set_weights(model.get_weights())
    assert_formats_agree(model, x, tmp_path, array(exact(x)))
    assert model.layers[-1].gates.compute_dtype == "bfloat16"


def test_routing_is_switched_for_the_export_only(tmp_path):
    model, x = model_of("pruned-tree"), normal(7, 4)
    model.layers[0].routing = "hard"
    hard = array(model(x))
    model.layers[0].routing = "soft"
    assert_formats_agree(Readable(model), x, tmp_path, hard, routing="hard")
    assert model.layers[0].routing == "soft"


class TreeInside(keras.Model):
    def __init__(self):
        super().__init__()
        self.tree = SoftTree(depth=2, units=3, linear_leaves=True)
        self.head = keras.layers.Dense(2, "softmax")

    def call(self, x):
        return self.head(keras.ops.mean(self.tree(x), axis=1))


def test_a_subclassed_model_with_a_hidden_tree_on_sequences(tmp_path):
    served = assert_formats_agree(TreeInside(), normal(7, 5, 4), tmp_path, class_names="xé")
    assert set(served["class_name"].numpy()) <= {b"x", "é".encode()}
    assert served["leaf"].shape == (7, 5)


def test_several_inputs_and_outputs_keep_their_names(tmp_path):
    inputs = {
        "size": keras.Input((2,), name="size"),
        "kind": keras.Input((), dtype="int32", name="kind"),
    }
    both = keras.ops.concatenate([inputs["size"], keras.layers.Embedding(3, 2)(inputs["kind"])], 1)
    model = keras.Model(inputs, {"price": SoftTree(units=1)(both), "sold": SoftTree(depth=2)(both)})
    x = {"size": normal(3, 2), "kind": np.arange(3, dtype="int32")}
    found = tflite_outputs(export(model, tmp_path / "m.tflite", "tflite").path, **x)
    portable = onnx_outputs(export(model, tmp_path / "m.onnx", "onnx").path, **x)
    for name, values in model(x).items():
        assert_allclose(found[name], values, atol=1e-5)
        assert_allclose(portable[name], values, atol=1e-5)


def test_an_open_input_shape_is_asked_for(tmp_path):
    model = keras.Sequential([keras.Input((None, 4)), SoftTree(units=1)])
    with pytest.raises(InputError, match="input_shape"):
        export(model, tmp_path / "m")
    assert export(model, tmp_path / "m", input_shape=(3, 4)).largest_difference < 1e-6


def test_gelu(tmp_path):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(5, "gelu"), SoftTree(depth=2)])
    assert_formats_agree(randomise(model), normal(7, 4), tmp_path)


def test_a_model_that_onnx_cannot_express_is_refused(tmp_path):
    inputs = keras.Input((4,))
    model = keras.Model(inputs, SoftTree()(keras.ops.erfinv(keras.ops.tanh(inputs))))
    with pytest.raises(InputError, match="has no Erfinv"):
        export(model, tmp_path / "new" / "m.onnx", "onnx")
    assert list(tmp_path.iterdir()) == []


def test_a_model_that_needs_flex_ops_is_refused(tmp_path):
    inputs = keras.Input((4,))
    model = keras.Model(inputs, SoftTree()(keras.ops.cumprod(inputs, axis=1)))
    with pytest.raises(InputError, match=r"builtin ops.*Cumprod"):
        export(model, tmp_path / "new" / "m.tflite", "tflite")
    assert list(tmp_path.iterdir()) == []


def test_one_path_to_constant_leaves_keeps_its_precision_in_int8(tmp_path):
    model = keras.Sequential([keras.Input((4,)), SoftTree(depth=1, units=1, routing="hard")])
    model.set_weights([np.eye(4)[:, :1], np.zeros(1), np.array([[0.25], [1.0]])])
    x = np.float32(np.sign(normal(50, 4)) * 1000)
    data = {"x": x, "y": np.where(x[:, 0] > 0, 0.25, 1)}
    assert export(model, tmp_path / "m", "tflite", quantize="int8", data=data).after["rmse"] < 0.01

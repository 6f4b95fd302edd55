import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from keras_softtree import DropConnectGate, InputError, LinearLeaf, SoftTree, mix_leaves
from tests.helpers import array, normal


def masked_kernel(gate, training=True):
    return array(gate(np.eye(40, dtype="float32"), training=training, logits=True))


def ones_gate(**arguments):
    return DropConnectGate(50, 0.25, kernel_initializer="ones", **arguments)


def test_dropconnect_keeps_each_weight_by_itself_and_rescales():
    gate = ones_gate()
    kernel = masked_kernel(gate)
    assert set(kernel.ravel()) == {0, 4}
    assert 0.21 < (kernel > 0).mean() < 0.29
    assert (kernel.std(axis=0) > 0).all()
    assert (kernel.std(axis=1) > 0).all()
    assert (kernel != masked_kernel(gate)).any()
    assert (masked_kernel(gate, training=False) == 1).all()


def test_dropout_shares_one_feature_mask_between_gates():
    kernel = masked_kernel(ones_gate(drop_mode="dropout"))
    assert set(kernel.ravel()) == {0, 4}
    assert (kernel == kernel[:, :1]).all()


def test_biases_and_leaves_are_never_dropped():
    gate = ones_gate(bias_initializer="ones")
    assert (array(gate(np.zeros((2, 3)), training=True, logits=True)) == 1).all()
    tree = SoftTree(units=2, linear_leaves=True, keep_probability=0.1, gate_initializer="zeros")
    assert_allclose(array(tree(normal(4, 3), training=True)), array(tree(normal(4, 3))), atol=1e-6)


def test_a_seed_decides_weights_and_masks():
    def outputs(seed):
        tree = SoftTree(linear_leaves=True, keep_probability=0.5, seed=seed)
        return array(tree(normal(3, 4), training=True))

    assert_array_equal(outputs(3), outputs(3))
    assert (outputs(3) != outputs(4)).any()


def test_a_reloaded_gate_goes_on_with_the_next_mask(tmp_path):
    model = keras.Sequential([keras.Input((40,)), gate := ones_gate()])
    masked_kernel(gate)
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras").layers[0]
    assert_array_equal(masked_kernel(loaded), masked_kernel(gate))


def test_temperature_by_hand():
    gate = DropConnectGate(1, temperature=0.5, kernel_initializer="ones")
    assert_allclose(array(gate(np.log([[2.0]]))), [[0.8]], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "deviation"),
    [("glorot_uniform", (2 / 110) ** 0.5), ("he_normal", (2 / 100) ** 0.5), (None, 0.1)],
)
def test_each_linear_leaf_starts_at_the_scale_of_a_dense_layer(name, deviation):
    leaves = LinearLeaf(32, 10, kernel_initializer=name)
    leaves.build((None, 100))
    kernel = array(leaves.kernel)
    assert kernel.std() == pytest.approx(deviation, rel=0.03)
    assert (kernel[0] != kernel[1]).all()


def test_one_initializer_for_gates_and_leaves_does_not_repeat_itself():
    shared = keras.initializers.RandomNormal(seed=1)
    tree = SoftTree(depth=3, gate_initializer=shared, leaf_initializer=shared)
    tree.build((None, 6))
    assert not set(array(tree.gates.kernel).ravel()) & set(array(tree.leaves.kernel).ravel())


def test_mix_leaves_by_hand():
    leaves = np.array([[[1.0], [10], [100], [1000]]], "float32")
    assert_allclose(array(mix_leaves([[0.25, 0.8, 0.1]], leaves)), [[683.2]], rtol=1e-6)


def test_mix_leaves_builds_functional_models():
    inputs = keras.Input((5, 4))
    gates, leaves = DropConnectGate(3), LinearLeaf(4, 2)
    model, x = keras.Model(inputs, mix_leaves(gates(inputs), leaves(inputs))), normal(3, 5, 4)
    assert_allclose(model.predict(x, verbose=0), array(mix_leaves(gates(x), leaves(x))), atol=1e-6)


@pytest.mark.parametrize(
    ("gates", "leaves"), [((2, 2), (2, 3, 1)), ((2, 3), (2, 8, 1)), ((2, 3), (2, 4))]
)
def test_mix_leaves_refuses_what_is_not_a_tree(gates, leaves):
    with pytest.raises(InputError, match=r"2\*\*depth"):
        mix_leaves(normal(*gates), normal(*leaves))

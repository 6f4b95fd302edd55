from functools import partial

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import ops
from numpy.testing import assert_allclose, assert_array_equal

from keras_softtree import InputError, SoftForest, SoftTree, mix_leaves, set_routing
from keras_softtree.trees import TreeShape
from tests.helpers import array, normal, randomise
from tests.layers import naive

both_leaves = pytest.mark.parametrize("linear", [False, True])


def built(features=4, **arguments):
    tree = SoftTree(**arguments)
    tree.build((None, features))
    return randomise(tree)


@st.composite
def shapes(draw):
    if draw(st.booleans()):
        return TreeShape.complete(draw(st.integers(1, 9)))
    leaves = [1, 2]
    for _ in range(draw(st.integers(0, 13))):
        node = leaves.pop(draw(st.sampled_from([-1, -1, -2, 0])))
        leaves += [2 * node + 1, 2 * node + 2]
    return TreeShape(leaves)


def test_depth_one_by_hand_mixes_logits_then_takes_the_softmax():
    tree = built(1, depth=1, num_classes=2)
    tree.set_weights([np.array([[np.log(3)]]), np.zeros(1), np.array([[4.0, 0.0], [0.0, 4.0]])])
    # Left with 3/4, so the logits are (3, 1). Mixing the leaves' probabilities would give 0.741.
    assert_allclose(array(tree(np.ones((1, 1)))), [[0.880797, 0.119203]], atol=1e-6)


def test_depth_two_by_hand_numbers_nodes_breadth_first():
    tree = built(1, depth=2, units=1)
    logits = np.log([[1 / 3, 4, 1 / 9]])  # Left with 0.25, 0.8 and 0.1.
    tree.set_weights([logits, np.zeros(3), np.array([[1.0], [10], [100], [1000]])])
    x = np.ones((1, 1))
    assert_allclose(array(tree.leaf_probabilities(x)), [[0.2, 0.05, 0.075, 0.675]], rtol=1e-5)
    assert_allclose(array(tree(x)), [[683.2]], rtol=1e-5)
    assert array(tree.decision_path(x)).tolist() == [[0, 2, 6]]
    assert array(tree.leaf_index(x)).tolist() == [3]


@both_leaves
@pytest.mark.parametrize("depth", [1, 2] if keras.backend.backend() == "jax" else range(1, 9))
def test_outputs_and_gradients_match_a_recursive_tree(depth, linear):
    kind = {"units": 3} if depth % 2 else {"num_classes": 3}
    tree, x, mix = built(depth=depth, linear_leaves=linear, **kind), normal(5, 4), normal(5, 3)
    weights, mix = tree.trainable_weights, ops.convert_to_tensor(mix)
    slow = naive.gradients(lambda x: ops.sum(naive.mixture(tree, x) * mix), x, weights)
    for call in (tree, partial(tree, training=True)):  # Training has a layout of its own.
        assert_allclose(array(call(x)), array(naive.mixture(tree, x)), atol=1e-5)
        fast = naive.gradients(lambda x, call=call: ops.sum(call(x) * mix), x, weights)
        for ours, theirs in zip(fast, slow, strict=True):
            assert np.abs(array(theirs)).max() > 1e-3
            assert_allclose(array(ours), array(theirs), atol=2e-5)


@given(shapes(), st.booleans(), st.integers(0, 1000))
def test_hard_routing_equals_a_walk_down_the_tree(shape, linear, seed):
    arguments = {"depth": shape.depth, "leaf_nodes": shape.leaf_nodes, "linear_leaves": linear}
    tree, x = built(units=2, routing="hard", **arguments), normal(4, 4, seed=seed)
    for row, output, path in zip(x, array(tree(x)), array(tree.decision_path(x)), strict=True):
        nodes, answer = naive.walk(tree, row)
        assert path.tolist() == nodes + nodes[-1:] * (shape.depth + 1 - len(nodes))
        assert_allclose(output, array(answer), atol=1e-5)


@given(shapes().filter(lambda shape: shape.num_leaves < 40), st.booleans())
def test_a_tree_of_any_shape_matches_a_recursive_one(shape, linear):
    tree = built(depth=shape.depth, leaf_nodes=shape.leaf_nodes, linear_leaves=linear)
    x = normal(4, 4)
    assert_allclose(array(tree(x)), array(naive.mixture(tree, x)), atol=1e-5)
    assert_allclose(array(tree.leaf_probabilities(x)).sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("depth", [2, 8])
def test_ties_go_left(depth):
    tree = SoftTree(depth=depth)
    assert array(tree.decision_path(np.zeros((1, 3))))[0, -1] == 2**depth - 1


def test_hard_routing_equals_soft_when_gates_are_saturated():
    tree, x = built(depth=7, linear_leaves=True, units=2), normal(20, 4)
    for weight in tree.gates.weights:
        weight.assign(weight * 1e6)
    soft = array(tree(x))
    tree.routing = "hard"
    assert_allclose(array(tree(x)), soft, atol=1e-5)


def test_routing_switches_on_a_model_that_has_predicted_but_training_always_mixes():
    model, x = keras.Sequential([keras.Input((4,)), tree := built(depth=3)]), normal(6, 4)
    soft = model.predict(x, verbose=0)
    set_routing(model, "hard")
    walked = [array(naive.walk(tree, row)[1]) for row in x]
    assert_allclose(model.predict(x, verbose=0), walked, atol=1e-6)
    assert np.abs(soft - walked).max() > 0.01
    assert_allclose(array(model(x, training=True)), soft, atol=1e-6)


@both_leaves
def test_the_parts_give_the_same_result_as_the_tree(linear):
    tree, x = built(depth=3, units=2, linear_leaves=linear), normal(2, 5, 4)
    assert tuple(tree.gates(x).shape) == (2, 5, 7)
    assert tuple(tree.leaves(x).shape) == (2, 5, 8, 2)
    assert_allclose(array(mix_leaves(tree.gates(x), tree.leaves(x))), array(tree(x)), atol=1e-5)


@both_leaves
@pytest.mark.parametrize("routing", ["soft", "hard"])
def test_rows_are_independent_whatever_the_axes_order_or_count(linear, routing):
    tree, x = built(depth=3, units=2, linear_leaves=linear, routing=routing), normal(6, 4)
    flat = array(tree(x))
    assert_allclose(array(tree(x[::-1].copy())), flat[::-1], atol=1e-6)
    assert_allclose(array(tree(x[:1])), flat[:1], atol=1e-6)
    assert tuple(tree(x[:0]).shape) == (0, 2)
    model = keras.Sequential([keras.Input((None, None, 4)), tree])
    assert model.output_shape == (None, None, None, 2)
    assert_allclose(model.predict(x.reshape(1, 2, 3, 4), verbose=0).reshape(6, 2), flat, atol=1e-6)
    assert tuple(tree.decision_path(x.reshape(2, 3, 4)).shape) == (2, 3, 4)


def test_inspection_works_on_symbolic_inputs():
    inputs, tree, x = keras.Input((4,)), built(depth=7), normal(3, 4)
    model = keras.Model(inputs, [tree.leaf_probabilities(inputs), tree.decision_path(inputs)])
    probabilities, path = model.predict(x, verbose=0)
    assert_allclose(probabilities, array(tree.leaf_probabilities(x)), atol=1e-6)
    assert_array_equal(path, array(tree.decision_path(x)))


@pytest.mark.parametrize("scale", [1, 10_000])
def test_loss_and_gradients_stay_finite_on_saturated_deep_trees(scale):
    penalty = keras.regularizers.L1L2(0.01, 0.01)
    tree = built(depth=12, gate_regularizer=penalty, leaf_regularizer=penalty, keep_probability=0.5)
    x = np.random.default_rng(0).integers(0, 3, (8, 4)).astype("float32") * scale

    def loss(x):
        outputs = tree(x, training=True)
        errors = keras.losses.sparse_categorical_crossentropy(np.arange(8), outputs)
        return ops.mean(errors) + sum(tree.losses)

    assert np.isfinite(array(loss(x)))
    assert all(np.isfinite(array(g)).all() for g in naive.gradients(loss, x, tree.weights))
    assert_allclose(array(tree.leaf_probabilities(x)).sum(axis=1), 1, atol=1e-5)


def test_penalties_by_hand_leave_out_biases():
    l1, l2 = keras.regularizers.L1(0.5), keras.regularizers.L2(0.25)
    tree = built(2, depth=1, units=1, linear_leaves=True, gate_regularizer=l2, leaf_regularizer=l1)
    tree.set_weights([np.full(weight.shape, -2.0) for weight in tree.weights])
    assert [float(array(loss)) for loss in tree.losses] == [0.25 * 2 * 4, 0.5 * 4 * 2]


def test_a_penalty_changes_the_gradient():
    def gradient(strength):
        tree = built(depth=2, units=1, gate_regularizer=keras.regularizers.L2(strength))
        kernel = tree.gates.kernel
        found = naive.gradients(
            lambda x: ops.sum(tree(x)) + sum(tree.losses), normal(3, 4), [kernel]
        )
        return array(found[1]), array(kernel)

    (plain, kernel), (penalised, _) = gradient(0.0), gradient(1.0)
    assert_allclose(penalised - plain, 2 * kernel, atol=1e-5)


def test_half_precision_keeps_small_leaf_probabilities():
    tree = built(depth=10, dtype="mixed_bfloat16")
    probabilities = array(tree.leaf_probabilities(normal(16, 4) * 2))
    assert (probabilities == 0).mean() < 0.01
    assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)


def test_a_frozen_tree_has_no_trainable_weights():
    assert built(trainable=False).trainable_weights == []


def test_defaults():
    tree = built()
    assert [tuple(weight.shape) for weight in tree.weights] == [(4, 31), (31,), (32, 10)]
    assert len(built(linear_leaves=True).leaves.weights) == 1
    assert len(built(linear_leaves=True, units=1).leaves.weights) == 2
    with pytest.raises(TypeError):
        SoftTree(10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *[({"depth": depth}, "from 1 to 16") for depth in (0, 17, 2.5, True, "3")],
        *[({"keep_probability": p}, r"in \(0, 1\]") for p in (0, 1.01, float("nan"))],
        ({"num_classes": 1}, "at least 2"),
        ({"num_classes": 3, "units": 3}, "not both"),
        ({"drop_mode": "rate"}, "dropconnect, dropout"),
        ({"routing": "fast"}, "soft, hard"),
        ({"depth": 2, "leaf_nodes": [1, 5]}, "leaves of a tree"),
        ({"depth": 2, "leaf_nodes": [1, 2, 5, 6]}, "leaves of a tree"),
        ({"depth": 3, "leaf_nodes": [1, 5, 6]}, "depth 2"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        SoftTree(**arguments)


def test_too_large_a_tree_is_refused_before_it_takes_memory():
    with pytest.raises(InputError, match="memory limit of 4 GB"):
        SoftTree(depth=16, linear_leaves=True, num_classes=1000).build((None, 3072))
    tree = built(depth=8, linear_leaves=True, memory_limit_gb=0.01)
    tree(normal(8, 4), training=True)
    with pytest.raises(InputError, match="batch of 500 rows"):
        tree(normal(500, 4), training=True)


@pytest.mark.parametrize("routing", ["soft", "hard"])
@pytest.mark.parametrize("kind", [SoftTree, SoftForest])
@pytest.mark.parametrize("linear", [False, True])
def test_a_row_with_nan_gets_nan_as_from_dense(kind, routing, linear):
    x = normal(2, 4)
    x[1, 2] = np.nan
    layer = kind(depth=2, routing=routing, linear_leaves=linear)
    assert np.isnan(array(layer(x))).mean(axis=1).tolist() == [0, 1]

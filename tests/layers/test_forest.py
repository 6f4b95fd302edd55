import keras
import numpy as np
import pytest
from keras import ops
from numpy.testing import assert_allclose, assert_array_equal

from keras_softtree import InputError, Readable, SoftForest, SoftTree, set_routing
from tests.helpers import array, normal, randomise
from tests.layers import naive
from tests.layers.catalog import LAYERS


def built(features=4, **arguments):
    forest = SoftForest(**{"num_trees": 3, "depth": 2, "units": 3, **arguments})
    forest.build((None, features))
    return forest


def members(forest):
    """Each tree as a SoftTree of its own."""
    count, options = forest.num_trees, {"linear_leaves": forest.linear_leaves}
    for index in range(count):
        tree = SoftTree(depth=forest.depth, units=forest.units, routing=forest.routing, **options)
        tree.build((None, forest.gates.kernel.shape[0]))
        tree.gates.set_weights([w[..., index::count] for w in forest.gates.get_weights()])
        tree.leaves.set_weights([w[index::count] for w in forest.leaves.get_weights()])
        yield tree


@pytest.mark.parametrize(("linear", "units"), [(False, 1), (False, 3), (True, 3)])
def test_a_forest_is_the_mean_of_its_trees(linear, units):
    forest, x = randomise(built(linear_leaves=linear, units=units)), normal(5, 4)
    trees = list(members(forest))
    mean = np.mean([array(naive.mixture(tree, x)) for tree in trees], axis=0)
    assert_allclose(array(forest(x)), mean, atol=1e-5)
    assert_allclose(array(forest(x, training=True)), mean, atol=1e-5)
    for view in ("leaf_probabilities", "decision_path", "leaf_index"):
        each = np.stack([array(getattr(tree, view)(x)) for tree in trees], axis=1)
        assert_allclose(array(getattr(forest, view)(x)), each, atol=1e-6)
        assert getattr(forest, view)(keras.Input((4,))).shape[1:] == each.shape[1:]

    kernel = [forest.gates.kernel]
    ours = array(naive.gradients(lambda x: ops.sum(forest(x, training=True)), x, kernel)[1])
    first = trees[0]
    slow = naive.gradients(lambda x: ops.sum(naive.mixture(first, x)), x, [first.gates.kernel])[1]
    assert_allclose(ours[:, ::3], array(slow) / 3, atol=1e-5)

    set_routing(keras.Sequential([forest]), "hard")
    walked = [[array(naive.walk(tree, row)[1]) for row in x] for tree in trees]
    assert_allclose(array(forest(x)), np.mean(walked, axis=0), atol=1e-5)


def test_trees_never_see_other_features_and_the_subsets_are_saved(tmp_path):
    model = keras.Sequential(
        [
            keras.Input((6,)),
            SoftForest(num_trees=4, depth=2, units=1, linear_leaves=True, feature_fraction=0.5),
        ]
    )
    model.compile("adamw", "mse")
    model.fit(normal(16, 6), normal(16, 1), verbose=0)
    model.save(tmp_path / "m.keras")
    keras.utils.set_random_seed(5)
    forest = keras.saving.load_model(tmp_path / "m.keras").layers[0]
    subsets = array(forest.feature_subsets).astype(bool)
    assert_array_equal(subsets, array(model.layers[0].feature_subsets))
    assert subsets.sum(axis=0).tolist() == [3] * 4
    assert len(np.unique(subsets, axis=1).T) > 1
    for tree, seen in zip(members(forest), subsets.T, strict=True):
        assert_array_equal(array(tree.gates.kernel).any(axis=1), seen)
        assert_array_equal(array(tree.leaves.kernel).any(axis=(0, 1)), seen)


def test_a_row_trains_only_the_trees_of_its_bags():
    forest, x = built(num_trees=20, row_fraction=0.3), normal(200, 4)
    bags = array(forest.bags(ops.convert_to_tensor(x)))
    assert bags.mean() == pytest.approx(0.3, abs=0.03)
    assert_array_equal(array(forest.bags(ops.convert_to_tensor(x[::-1].copy())))[::-1], bags)
    leaves = [forest.leaves.kernel]
    gradient = array(naive.gradients(lambda x: ops.sum(forest(x, training=True)), x[:1], leaves)[1])
    assert_allclose(
        gradient.reshape(4, 20, 3).sum(axis=0)[:, 0], bags[0] / bags[0].sum(), atol=1e-6
    )


def test_the_tree_loss_is_the_mean_of_the_trees_own_losses():
    forest, x, y = randomise(built()), normal(6, 4), normal(6, 3, seed=3)
    model = Readable(keras.Sequential([keras.Input((4,)), forest]), tree_loss=2)
    model.compile("sgd", "mse")
    own = np.mean([np.square(array(tree(x)) - y) for tree in members(forest)])
    expected = np.square(array(forest(x)) - y).mean() + 2 * own
    assert float(model.train_on_batch(x, y)) == pytest.approx(expected, rel=1e-4)


def test_mistakes_are_named():
    with pytest.raises(InputError, match="feature_fraction"):
        SoftForest(feature_fraction=0)
    with pytest.raises(InputError, match="10,000 trees of depth 12"):
        built(num_trees=10_000, depth=12, feature_fraction=0.5)
    with pytest.raises(InputError, match="not a forest"):
        Readable(keras.Sequential([built()]), information_gain=1)


def test_classic_trees_and_table_features_by_hand():
    x = np.array(
        [[0.5, 0, 9, 3], [np.nan, np.nan, 9, np.nan], [1, 0, 0, 0], [1, 0, np.nan, -3]], "f4"
    )
    tree = LAYERS["classic-tree"]()
    assert array(tree(x)).ravel().tolist() == [1, 1, 2, 3]
    assert array(tree.leaf_index(x)).tolist() == [0, 0, 1, 2]
    expected = [[0.45, 0, 0, 9], [0.2, 0, 1, 9], [-0.05, 1, 0, 0], [-0.55, 1, 0, np.nan]]
    assert_allclose(array(LAYERS["table-features"]()(x)), expected, atol=1e-6)


def test_constant_leaves_start_with_a_class_each():
    tree = SoftTree(depth=3, num_classes=3)
    tree.build((None, 2))
    assert array(tree.leaves.kernel).argmax(axis=1).tolist() == [0, 1, 2, 0, 1, 2, 0, 1]
    assert Readable(keras.Sequential([tree])).term_weights.path_loss == 0
    too_few_leaves = Readable(keras.Sequential([SoftTree(depth=3, num_classes=10)]))
    assert too_few_leaves.term_weights.information_gain == 0


def test_oblivious_trees_by_hand():
    x = np.float32([[0, 1.5, 0, 0], [1, 2, 0, 0], [np.nan, 2.5, 0, 0], [1, np.nan, 0, 0]])
    assert_allclose(array(LAYERS["oblivious-trees"]()(x)).ravel(), [1, 4.3, 3.1, 2.2], atol=1e-6)


def test_a_boosted_forest_adds_its_hard_trees_to_the_second_logit():
    layer, x = LAYERS["boosted-forest"](), normal(6, 4)
    layer(x)
    randomise(layer)
    together, alone = (
        np.log(array(y)) @ [-1, 1] for y in (layer(x), layer.soft(layer.features(x)))
    )
    assert_allclose(together - alone, array(layer.hard(x)).ravel(), atol=1e-4)

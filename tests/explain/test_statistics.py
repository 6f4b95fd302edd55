import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_softtree.trees import TreeShape
from keras_softtree.trees.shape import path_to
from keras_softtree.trees.statistics import entropy, node_statistics
from tests.layers.test_soft_tree import shapes

STUMP = TreeShape.complete(1)


def test_entropy_and_gain_by_hand():
    assert entropy(np.array([5, 1, 0])) == pytest.approx(0.650, abs=5e-4)
    labels = np.array([0, 0, 0, 0, 1, 0, 1, 1, 1, 1])
    nodes = node_statistics(STUMP, np.repeat([0, 1], 5), labels, 2)
    assert (nodes[0].impurity, nodes[0].gain) == pytest.approx((1, 0.278), abs=5e-4)
    assert (nodes[1].share, nodes[1].value.tolist(), nodes[1].gain) == (0.5, [0.8, 0.2], None)


def test_variance_reduction_by_hand():
    nodes = node_statistics(STUMP, np.array([0, 0, 1, 1]), np.array([[1.0], [3], [7], [9]]), None)
    assert (nodes[0].impurity, nodes[0].gain, nodes[2].value[0]) == (10, 9, 8)


@given(shapes(), st.integers(0, 99))
def test_each_node_counts_the_rows_whose_path_holds_it(shape, seed):
    random = np.random.default_rng(seed)
    leaf, labels = random.integers(shape.num_leaves, size=30), random.integers(3, size=30)
    paths = [path_to(shape.leaf_nodes[index]) for index in leaf]
    nodes = node_statistics(shape, leaf, labels, 3)
    assert set(nodes) == {node for path in paths for node in path}
    for node, found in nodes.items():
        counts = np.bincount(labels[[node in path for path in paths]], minlength=3)
        assert found.value * found.rows == pytest.approx(counts)
    gained = sum(found.share * (found.gain or 0) for found in nodes.values())
    left = sum(found.share * found.impurity for found in nodes.values() if found.gain is None)
    assert gained + left == pytest.approx(nodes[0].impurity)

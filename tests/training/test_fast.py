"""The fast backbone, its optimizer, and the choice of flips."""

from dataclasses import replace

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from keras_softtree.data import load_dataset
from keras_softtree.data.symmetry import is_mirror_symmetric
from keras_softtree.models import fast_backbone
from keras_softtree.models.fast import whitening_filters
from keras_softtree.recipes.muon import ConvolutionMuon, orthogonalised
from keras_softtree.trainers.batches import Batches
from keras_softtree.training import Settings
from keras_softtree.training.resolving import resolve
from tests.helpers import array, normal, stripes


def test_the_first_filters_whiten_patches_in_both_signs():
    images = np.cumsum(normal(200, 6, 6, 3), axis=3) + normal(200, 1, 1, 1)
    outputs = array(keras.ops.conv(images, whitening_filters(images).astype("float32")))
    plus, minus = np.split(outputs.reshape(-1, 24), 2, axis=1)
    assert_allclose(plus.T @ plus / len(plus), np.eye(12), atol=0.01)
    assert_allclose(minus, -plus, atol=1e-5)


@given(st.integers(4, 130), st.integers(4, 130), st.sampled_from([1, 2, 3]))
def test_any_image_ends_in_a_few_positions_and_blank_ones_stay_finite(height, width, channels):
    inputs, blank = keras.Input(shape := (height, width, channels)), np.zeros((2, *shape))
    model = keras.Model(inputs, fast_backbone(inputs, sample=blank))
    assert 1 <= max(model.layers[-2].input.shape[1:3]) < 6
    assert np.isfinite(model.get_layer("whitening").get_weights()).all()


@given(st.integers(1, 30), st.integers(1, 12), st.integers(0, 99))
def test_orthogonalising_changes_only_the_singular_values(rows, columns, seed):
    matrix = normal(rows, columns, seed=seed)
    left, values, right = np.linalg.svd(matrix / np.linalg.norm(matrix), full_matrices=False)
    for _ in range(3):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    assert_allclose(orthogonalised(matrix), left * values @ right, atol=1e-4)


def test_a_step_of_muon_by_hand_and_adam_for_the_rest():
    kernel, bias = keras.Variable(np.float32([3, 4]).reshape(1, 1, 2, 1)), keras.Variable([1.0])
    gradients = [np.float32([0, 1e-3]).reshape(1, 1, 2, 1), np.float32([5])]
    ConvolutionMuon(0.01, weight_decay=0).apply(
        list(map(keras.ops.array, gradients)), [kernel, bias]
    )
    # The kernel gets a norm of 1. The iteration takes a singular value of 1 to 0.701, 1.114, 0.721.
    assert_allclose(array(kernel).ravel(), [0.6, 0.8 - 0.06 * 0.7207], atol=1e-4)
    assert_allclose(array(bias), [0.99], atol=1e-5)


def test_muon_with_momentum_against_numpy():
    kernel, optimizer = keras.Variable(normal(3, 3, 2, 4)), ConvolutionMuon(0.01, weight_decay=0)
    expected, momentum = array(kernel).reshape(18, 4), 0
    for seed in (1, 2, 3):
        optimizer.apply([keras.ops.array(gradient := normal(3, 3, 2, 4, seed=seed))], [kernel])
        momentum = 0.8 * momentum + gradient
        step = array(orthogonalised((gradient + 0.8 * momentum).reshape(18, 4)))
        expected = 2 * expected / np.linalg.norm(expected) - 0.06 * step
    assert_allclose(array(kernel).reshape(18, 4), expected, atol=1e-5)


def with_arrows(classes):
    """Stripes, in which the last two classes differ only in the side of a bright column."""
    data = stripes(40 * classes, side=24, classes=classes)
    for label, column in ((classes - 2, 3), (classes - 1, -4)):
        own = data["y_train"] == label
        data["x_train"][own] = np.minimum(data["x_train"][own], 89)
        data["x_train"][own, :, column] = 250
    return data


@pytest.mark.parametrize("seed", range(3))
def test_flips_are_on_only_where_they_are_seen_to_keep_the_class(seed):
    def flips(data):
        return is_mirror_symmetric(load_dataset(data).train)

    level = stripes(120, 16, 2, seed)
    assert flips(level)
    assert not flips(level | {"y_train": np.random.default_rng(seed).permutation(level["y_train"])})
    assert not flips(with_arrows((2, 6, 24)[seed]))
    assert not flips("digits")


def test_values_to_predict_and_grids_that_are_no_pictures_get_no_augmentation():
    data = stripes(120, 32, 2)
    chosen = [resolve(Settings(), load_dataset(data, regression=r)) for r in (False, True)]
    grids = data | {"x_train": np.repeat(data["x_train"][..., None], 5, axis=3)}
    chosen.append(resolve(Settings(), load_dataset(grids)))
    assert [(each.backbone, each.shift, each.flip) for each in chosen] == [
        ("fast", 2, True),
        ("fast", 0, False),
        ("fast", 0, False),
    ]


def test_each_image_is_flipped_in_every_other_epoch():
    images = np.zeros((8, 4, 4), "uint8")
    images[:, :, 0] = np.arange(1, 9)[:, None]
    data = load_dataset({"x": images, "y": np.arange(8) % 2})
    batches = Batches(data.train, replace(resolve(Settings(flip=True), data), batch_size=8))
    first, second = (batches.shards(step, 0)[0][0, :, 0, 0, 0] for step in (0, 1))
    assert_array_equal(np.sort(np.r_[first, second])[8:], np.arange(1, 9))

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from keras_softtree import SoftTree
from keras_softtree.data import Schema, load_dataset
from keras_softtree.data.dataset import held_out_rows
from keras_softtree.models import assemble, conv_backbone, wide_resnet
from keras_softtree.recipes.paper import PAPER
from keras_softtree.trainers.batches import Batches, augment, cut_out
from keras_softtree.trainers.learner import decay_penalty
from keras_softtree.trainers.preprocessing import input_statistics
from keras_softtree.trainers.sharing import SharedSteps
from keras_softtree.training import Settings
from keras_softtree.training.preparing import prepare
from keras_softtree.training.resolving import resolve
from tests.helpers import array, normal, rows_of, stripes


def paper(shape, classes, rows):
    schema = Schema(shape, 255, tuple(map(str, range(classes))), classes)
    dataset = rows_of(schema, rows)
    return resolve(Settings(recipe="paper"), dataset, 1), schema


@pytest.mark.parametrize(
    ("data", "expected", "rates"),
    [
        (((28, 28, 1), 10, 60_000), (5000, 256, False, 0), {0: 0.01, 20_000: 0.01}),
        (
            ((32, 32, 3), 10, 50_000),
            (5000, 128, True, 1e-4),
            {31_999: 0.1, 32_000: 0.01, 47_999: 0.01, 48_000: 0.001},
        ),
        (((32, 32, 3), 1000, 1_281_167), (0, 128, True, 0), {999: 0.01, 1000: 0.002, 2000: 0.0004}),
    ],
)
def test_the_paper_recipe_is_as_written(data, expected, rates):
    settings, schema = paper(*data)
    held = held_out_rows(settings.validation_fraction, data[2])
    assert (held, settings.batch_size, settings.flip, settings.weight_decay) == expected
    assert settings.shift == 4 * settings.flip
    assert (settings.keep_probability, settings.drop_mode) == (0.5, "dropconnect")
    assert not any([settings.information_gain, settings.path_loss, settings.label_smoothing])
    schedule = PAPER.schedule(settings, schema, steps_per_epoch=100)
    assert {step: float(schedule(step)) for step in rates} == pytest.approx(rates)
    optimizer = PAPER.optimizer(settings, schedule, None)
    assert (type(optimizer), optimizer.momentum) == (keras.optimizers.SGD, 0.9)
    assert optimizer.weight_decay is None


@pytest.mark.parametrize(
    ("shape", "depth", "expected"),
    [
        ((28, 28, 1), 5, (0.03, 8, 0.1, 0.1)),
        ((28, 28, 1), 3, (0.03, 8, 0, 0)),
        ((784,), 5, (0.3 / 28, 1, 0.5, 1)),
    ],
)
def test_constant_leaves_on_pixels_learn_faster_than_their_gates(shape, depth, expected):
    schema = Schema(shape, None, tuple("0123456789"), 10)
    dataset = rows_of(schema, 60_000)
    own = resolve(Settings(backbone="none", leaves="constant", depth=depth), dataset, 1)
    found = (own.learning_rate, own.temperature, own.information_gain, own.path_loss)
    assert found == pytest.approx(expected)


def paper_model(images):
    data = load_dataset({"x": images, "y": np.arange(len(images)) % 10})
    return prepare(data, Settings(recipe="paper", validation_fraction=0)).blank_model()


def test_the_paper_model_has_the_weights_counted_by_hand():
    model = paper_model(stripes(20, side=28)["x_train"])
    convolutions = 80 + 1168 + 2320 + 4640
    assert model.count_params() == convolutions + (7 * 7 * 32 + 1) * 100 + 31 * 101 + 32 * 10 * 100
    assert_allclose(array(model.layers[1](np.full((1, 28, 28, 1), 51.0))), 0.2, rtol=1e-6)


def test_the_paper_subtracts_the_mean_and_decays_kernels_through_the_loss():
    mean = np.arange(48.0).reshape(4, 4, 3) + 100
    scaling = paper_model(np.stack([mean - 100, mean + 100] * 10)).layers[1]
    assert_allclose(array(scaling(mean[None] + 51)), 0.2, rtol=1e-5)
    dense = keras.layers.Dense(3, kernel_initializer="ones", bias_initializer="ones")
    dense.build((None, 2))
    assert float(decay_penalty(dense, 1e-4)) == pytest.approx(5e-5 * 6)


@pytest.mark.parametrize(("width", "millions"), [(1, 0.37), (2, 1.47)])
def test_wide_resnets_have_their_usual_size(width, millions):
    model = assemble((32, 32, 3), [lambda x: wide_resnet(x, 0, width=width)])
    assert model.output_shape == (None, 64 * width)
    assert model.count_params() / 1e6 == pytest.approx(millions, abs=0.005)
    kernels = [layer.kernel_size for layer in model.layers if hasattr(layer, "kernel_size")]
    assert kernels.count((3, 3)) == 25


def test_the_conv_backbone_takes_odd_sizes():
    assert assemble((5, 9, 2), [lambda x: conv_backbone(x, 7)]).output_shape == (None, 7)


def test_each_epoch_has_every_row_in_full_batches_and_a_new_order():
    split = load_dataset({"x": np.arange(33), "y": np.arange(33) % 2}).train

    def rows(epoch, seed=0):
        batches = Batches(split, Settings(batch_size=32, epochs=2, replicas=2, seed=seed))
        blocks = [batches.shards(2 * epoch, replica) for replica in (0, 1)]
        shards = [(x[step], y[step]) for step in (0, 1) for x, y in blocks]
        assert all(len(x) == 16 and (x[:, 0] % 2 == y).all() for x, y in shards)
        return np.concatenate([x[:, 0] for x, _ in shards]).tolist()

    assert set(rows(0)) == set(rows(1)) == set(range(33))
    assert rows(0) != rows(1)
    assert rows(0) != rows(0, seed=1)


def test_augmentation_shifts_by_up_to_four_and_flips():
    image = np.zeros((3, 16, 16, 1), "float32")
    image[:, 7, 6] = 1
    moved = augment(image, np.array([[0.5, 0.5, 0.9], [0, 0.999, 0.9], [0.5, 0.5, 0]]), 4, True)
    assert_array_equal(np.argwhere(moved)[:, 1:3], [[7, 6], [11, 2], [7, 9]])


def test_cutout_fills_a_square_with_its_centre_and_stops_at_the_edge():
    images = np.tile(np.arange(16).reshape(1, 4, 4, 1), (2, 1, 1, 1))
    middle, corner = cut_out(images, np.array([[0.5, 0.75], [0, 0]]), 2)[..., 0].tolist()
    assert middle == [[0, 1, 2, 3], [4, 5, 11, 11], [8, 9, 11, 11], [12, 13, 14, 15]]
    assert corner == images[1, ..., 0].tolist()


def test_input_statistics_match_numpy():
    data = stripes(700)
    mean, variance = input_statistics(load_dataset(data).train)
    assert_allclose(mean[..., 0], data["x_train"].mean(axis=0))
    assert_allclose(variance[..., 0], data["x_train"].var(axis=0))


def test_shared_steps_equal_training_a_matrix_for_each_upper_node():
    tree = SoftTree(depth=4, units=2, linear_leaves=True)
    tree.build((None, 3))
    kernel, shared, gradient = tree.leaves.kernel, SharedSteps(tree), normal(16, 2, 3)
    before = array(kernel)
    keras.optimizers.SGD(1.0).apply([shared.gradient([kernel], [gradient])], [shared.variable])
    shared.apply_to_leaves()
    for leaf in range(16):
        under_each_node = [
            gradient[leaf // size * size :][:size].sum(axis=0) for size in (16, 8, 4)
        ]
        assert_allclose(array(kernel)[leaf], before[leaf] - sum(under_each_node), atol=1e-5)
    assert not array(shared.variable).any()

"""What only a GPU would show, simulated on the CPU."""

from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
from sklearn.tree import DecisionTreeClassifier

from keras_softtree import SoftForest, SoftTree, from_sklearn, soften
from keras_softtree.columns import Column
from keras_softtree.data import load_dataset
from keras_softtree.explain import describe_tree
from keras_softtree.export import export
from keras_softtree.heads import HEADS
from keras_softtree.layers.column_codes import ColumnCodes
from keras_softtree.scoring.keras_predictor import KerasPredictor
from keras_softtree.trainers import batches
from keras_softtree.trainers.trainer import Job
from keras_softtree.training import Settings, choose_devices
from keras_softtree.training.resolving import resolve
from tests.helpers import normal, stripes

TF32 = tf.config.experimental.tensor_float_32_execution_enabled


def test_answers_are_worked_out_without_tf32_and_the_setting_is_put_back(tmp_path):
    seen = []

    class Spy(keras.Layer):
        def call(self, inputs):
            seen.append(TF32())
            return inputs

        def compute_output_shape(self, shape):
            return shape

    model = keras.Sequential([keras.Input((4,)), Spy(), SoftTree(depth=2, num_classes=2)])
    data = {"x": normal(20, 4), "y": np.arange(20) % 2}
    export(model, tmp_path / "m.tflite", "tflite")
    tree = describe_tree(model, data)
    assert set(seen) == {False}

    predictor = KerasPredictor(model, tree.source.schema)
    answer, predictor._answer = predictor._answer, lambda x: seen.append(TF32()) or answer(x)
    predictor(data["x"])
    assert (seen[-1], TF32()) == (False, True)


@pytest.fixture
def tf32(monkeypatch):
    """Products keep ten bits of each factor."""

    def rounded(tensor):
        return tf.bitcast(tf.bitcast(tf.cast(tensor, tf.float32), tf.int32) & -(2**13), tf.float32)

    return lambda: monkeypatch.setattr(keras.ops, "matmul", lambda a, b: rounded(a) @ rounded(b))


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("kind", [SoftTree, SoftForest])
def test_tf32_does_not_shift_outputs_with_a_large_mean(kind, linear, tf32):
    layer, x = kind(depth=3, units=9, linear_leaves=linear), normal(8, 4)
    layer.build(x.shape)
    layer.leaves.weights[-1].assign_add(tf.fill(layer.leaves.weights[-1].shape, 10_000.0))
    exact = layer(x)
    tf32()
    assert 0 < np.abs(layer(x) - exact).max() < 0.02


def test_tf32_does_not_move_the_thresholds_of_a_softened_tree(tf32):
    x = np.float32(100_000 + np.arange(16)[:, None])
    source = DecisionTreeClassifier().fit(x, np.arange(16) // 4)
    tree = SoftTree.from_config((softened := soften(source, x)).get_config())
    tree.build(x.shape)
    tree.set_weights(softened.get_weights())
    tf32()
    assert np.argmax(tree(x), axis=1).tolist() == source.predict(x).tolist()


def test_an_overflow_on_the_second_replica_skips_the_step_on_both(monkeypatch):
    monkeypatch.setattr(batches, "_BLOCK_BYTES", 0)
    dataset, strategy = load_dataset(stripes(64)), choose_devices(2).strategy
    settings = Settings(backbone="none", head="mlp", epochs=1, mixed_precision=True)
    gpus = SimpleNamespace(strategy=strategy, replicas=2, has_gpu=True)
    learner = HEADS["mlp"].trainer(Job(resolve(settings, dataset, 2), dataset, gpus)).learner
    optimizer, start = learner._optimizer, learner.model().get_weights()

    def scale_loss(loss):
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        return loss * tf.gather([1.0, 1e30], replica)

    monkeypatch.setattr(optimizer, "scale_loss", scale_loss)
    next(learner.take_steps(0))
    assert optimizer.dynamic_scale.numpy() == optimizer.initial_scale / 2
    for before, after in zip(start, learner.model().get_weights(), strict=True):
        np.testing.assert_array_equal(before, after)


def test_gpu_memory_is_taken_as_needed(monkeypatch):
    asked = []

    def set_memory_growth(gpu, enable):
        asked.append((gpu, enable))
        raise RuntimeError("Physical devices cannot be modified after being initialized")

    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [f"{kind}0", f"{kind}1"])
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", set_memory_growth)
    choose_devices(1)
    assert asked == [("GPU0", True), ("GPU1", True)]


def test_a_classic_head_takes_one_of_several_devices():
    assert resolve(Settings(head="cart"), load_dataset(stripes()), 4).replicas == 1


def test_layers_that_xla_cannot_run_say_so():
    classic = from_sklearn(DecisionTreeClassifier().fit([[0], [1]], [0, 1]))
    assert not classic.supports_jit
    assert not ColumnCodes([Column("coat", ("fur",))]).supports_jit

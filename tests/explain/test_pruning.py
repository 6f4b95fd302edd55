import keras
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from keras_softtree.data import load_dataset
from keras_softtree.explain import describe_tree, plot_tree, prune, pruning
from keras_softtree.export import export
from keras_softtree.inference import evaluate
from keras_softtree.runs import Run
from keras_softtree.training import Settings, train
from keras_softtree.training.dividing import divide
from tests.helpers import array, assert_one_message, normal, softtree
from tests.layers.test_soft_tree import built, shapes


@given(shapes(), st.booleans(), st.integers(0, 99))
def test_rows_that_keep_their_leaf_keep_their_answer(shape, linear, seed):
    arguments = {"depth": shape.depth, "leaf_nodes": shape.leaf_nodes, "linear_leaves": linear}
    tree, x = built(units=2, routing="hard", **arguments), normal(6, 4, seed=seed)
    kept = sorted({0, shape.num_leaves - 1, *array(tree.leaf_index(x)).tolist()})
    smaller = tree.with_leaves(kept)
    assert (smaller.shape.num_leaves, smaller.gates.kernel.shape[1]) == (len(kept), len(kept) - 1)
    assert_allclose(array(smaller(x)), array(tree(x)), atol=1e-6)


def test_a_rare_leaf_stays_if_losing_it_costs_too_much():
    tree = built(1, depth=2, num_classes=3)
    thresholds = np.array([0, -100, 1])  # Leaf 0 gets no rows, and leaf 3 gets one in 200.
    tree.set_weights([np.full((1, 3), -50.0), 50 * thresholds, 9 * np.eye(3)[[0, 0, 1, 2]]])
    y = np.array([0] * 100 + [1] * 99 + [2])
    model, data = keras.Sequential([keras.Input((1,)), tree]), {"x": y - 0.5, "y": y}
    careful, loose = (prune(model, data, tolerance=points).after for points in (0.1, 0.6))
    assert (careful["leaves"], careful["error_percent"]) == (3, 0)
    assert (loose["leaves"], loose["depth"], loose["error_percent"]) == (2, 1, 0.5)
    assert model.layers[-1].shape.num_leaves == 4


def test_a_leaf_that_only_validation_rows_need_stays_and_test_rows_have_no_say():
    tree = built(1, depth=2, num_classes=3)
    thresholds = np.array([0, -100, 1])  # Leaf 3 takes the values above 1.
    tree.set_weights([np.full((1, 3), -50.0), 50 * thresholds, 9 * np.eye(3)[[0, 0, 1, 2]]])
    model, common = keras.Sequential([keras.Input((1,)), tree]), np.arange(1000) % 2
    rare = np.r_[common[:99], 2]

    def leaves(split, tolerance):
        data = {
            "x_train": common - 0.5,
            "y_train": common,
            f"x_{split}": rare - 0.5,
            f"y_{split}": rare,
        }
        return prune(model, data, tolerance=tolerance).after["leaves"]

    # One row in 100 is a rise of 1 point, with a standard error of 0.995.
    assert [leaves("val", 2.9), leaves("val", 3.1), leaves("test", 0.1)] == [3, 2, 2]


def test_a_run_is_checked_on_the_rows_that_it_was_not_trained_on(digits_run):
    seen = divide(load_dataset(), Settings(**digits_run.settings))
    ranking, checking, _ = pruning._rows(digits_run, "digits", digits_run.schema, seen.test)
    assert ranking.rows.tolist() == seen.train.rows.tolist()
    assert checking.rows.tolist() == seen.validation.rows.tolist()


def test_a_tree_with_a_leaf_for_each_class_keeps_them_and_its_questions(digits_run):
    pruned = prune(digits_run, "digits")
    assert pruned.after == pruned.before
    assert pruned.model.layers[-1].groups == digits_run.schema.hierarchy


def test_a_pruned_run_is_an_ordinary_smaller_run(tmp_path):
    settings = Settings(depth=5, z_dim=24, epochs=8, keep_probability=0.9)
    digits_run = train(None, tmp_path / "whole", settings)
    command = ["prune", digits_run.path, "digits", "--out", tmp_path / "run"]
    assert softtree(*command).stdout.startswith("Before: 32 leaves, depth 5")
    pruned = Run(tmp_path / "run")
    assert pruned.model.layers[-1].shape.num_leaves <= 16
    assert pruned.model.count_params() < digits_run.model.count_params()
    error = evaluate(pruned, "digits")["error_percent"]
    assert error == pruned.metrics["test"]["error_percent"]
    assert error <= digits_run.metrics["test"]["error_percent"] + 0.6
    assert (
        export(pruned, tmp_path / "m.tflite", "tflite", data="digits").after["error_percent"]
        == error
    )
    tree = describe_tree(pruned, "digits")
    assert len(plot_tree(tree).axes[0].texts) == len(tree.nodes) <= 31
    assert_one_message(softtree(*command), "already holds a run")

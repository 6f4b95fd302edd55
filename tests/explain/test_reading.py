import sys

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from keras_softtree import InputError, SoftTree
from keras_softtree.explain import (
    describe_tree,
    explain_input,
    export_text,
    plot_decision,
    plot_tree,
    write_report,
)
from tests.helpers import array, assert_one_message, normal, randomise, run, softtree, stripes


def stump(**arguments):
    """Goes left when the first of two features is the larger, and then answers class 0."""
    tree = SoftTree(depth=1, **arguments or {"num_classes": 2})
    model = keras.Sequential([keras.Input((2,)), tree])
    tree.set_weights([np.array([[1.0], [-1]]), np.zeros(1), 4 * np.eye(2)[:, : tree.leaves.units]])
    return model


STUMP_X = np.array([[value, 0.0] for value in (1, 2, 3, 4, 5, -1, -2, -3, -4, -5)])
STUMP_DATA = {"x": STUMP_X, "y": np.array([0, 0, 0, 0, 1, 0, 1, 1, 1, 1])}


def test_a_description_by_hand():
    tree = describe_tree(stump(), STUMP_DATA, class_names=["cat", "dog"])
    assert export_text(tree).splitlines() == [
        "gate 0: 100.0% of rows; cat (50.0%), dog (50.0%); entropy 1.000 bits, gain 0.278",
        "├─ left, leaf 0: 50.0% of rows; cat (80.0%), dog (20.0%); entropy 0.722 bits",
        "└─ right, leaf 1: 50.0% of rows; dog (80.0%), cat (20.0%); entropy 0.722 bits",
    ]
    assert len(export_text(tree, max_depth=0).splitlines()) == 1
    assert (tree.means[1].tolist(), tree.examples[1][0]) == ([3, 0], 2)
    assert tree.mistakes.tolist() == [4, 5]
    figures = tree.figures
    assert (figures["error_percent"], figures["purity_percent"], figures["leaves_in_use"]) == (
        20,
        80,
        2,
    )


def test_regression_is_described_by_variance(tmp_path):
    tree = describe_tree(stump(units=1), {"x": STUMP_X, "y": STUMP_X[:, 0]})
    assert export_text(tree).startswith("gate 0: 100.0% of rows; mean 0; variance 11, reduction 9")
    assert tree.figures["variance_explained_percent"] == pytest.approx(100 * 9 / 11)
    write_report(tree, tmp_path / "r.html")
    assert "The largest errors" in (tmp_path / "r.html").read_text()
    assert len(plot_tree(tree).axes[0].texts) == 3


def test_one_decision_by_hand():
    decision = explain_input(stump(), [1, 1 + np.log(3)], class_names=["cat", "dog"])
    (step,) = decision.steps
    assert (step.node, step.went_left, step.probability) == (0, False, pytest.approx(0.75))
    assert_allclose(step.evidence, [-1, 1 + np.log(3)], rtol=1e-6)
    assert str(decision).splitlines() == [
        "Prediction: dog, with 0.881",
        "  0.750  Gate 0: left or right?  → right  (doubtful)",
        "This path carries 75.0% of the answer.",
        "The likeliest other answer is cat, with 0.119.",
    ]
    assert (decision.leaf, decision.runner_up) == (1, 0)
    with pytest.raises(InputError, match=r"shape \(2,\)"):
        explain_input(stump(), [1, 2, 3])


def test_evidence_through_a_backbone_adds_up_to_the_change_in_the_logit(digits_run):
    tree = describe_tree(digits_run, "digits")
    row, mean = tree.split.inputs([0])[0], tree.means[0]
    assert_allclose(mean, tree.split.inputs().mean(axis=0), rtol=1e-4, atol=1e-4)
    decision = explain_input(digits_run, row, baseline=mean)
    logits = array(tree.source.tree.gates(tree.source.features(np.stack([row, mean])), logits=True))
    for step in decision.steps:
        gate = tree.shape.position[step.node]
        change = (logits[0] - logits[1])[gate] * (1 if step.went_left else -1)
        assert step.evidence.sum() == pytest.approx(change, rel=0.03, abs=0.5)
    assert np.prod([s.probability for s in decision.steps]) == pytest.approx(
        decision.leaf_probability
    )
    assert len(plot_decision(decision).axes) == len(decision.steps) + 1
    assert tree.source.gate_weights is None


def test_raw_pixel_gates_are_drawn_and_names_stay_text(tmp_path):
    layers = [
        keras.layers.Rescaling(1 / 255),
        keras.layers.Flatten(),
        SoftTree(depth=2, num_classes=3),
    ]
    model = randomise(keras.Sequential([keras.Input((8, 8)), *layers]))
    names = [r"$\nope$", "<script>alert(1)</script>", "a\nb"]
    tree = describe_tree(model, stripes(), class_names=names)
    assert_allclose(tree.source.gate_weights[1].ravel(), array(layers[-1].gates.kernel)[:, 1])
    figure = plot_tree(tree)
    figure.savefig(tmp_path / "tree.png")
    assert figure.axes[0].images[0].get_array().shape == (8, 16, 3)  # The mean and the weights.
    assert len(export_text(tree).splitlines()) == len(tree.nodes)
    write_report(tree, tmp_path / "r.html", title=names[1])
    assert (tmp_path / "r.html").read_text().count("<script") == 1


def test_a_wide_tree_is_plotted_down_to_a_level_that_fits():
    model = keras.Sequential([keras.Input((20,)), SoftTree(depth=12)])
    tree = describe_tree(model, {"x": normal(500, 20), "y": np.arange(500) % 10})
    assert 20 < len(plot_tree(tree).axes[0].texts) < 80
    assert len(plot_tree(tree, root=2, max_depth=2).axes[0].texts) == 3


def test_a_fresh_process_plots_a_stored_model_with_no_other_program(digits_run, tmp_path):
    script = "import sys, keras_softtree.explain as e; e.plot_tree(e.describe_tree(sys.argv[1], 'digits')).savefig(sys.argv[2])"  # noqa: E501
    run(
        sys.executable,
        "-c",
        script,
        digits_run.path,
        tmp_path / "t.png",
        env={"PATH": "", "NO_GCE_CHECK": "true"},
    )
    assert (tmp_path / "t.png").stat().st_size > 20_000


def test_the_command_prints_or_writes_but_replaces_only_pages(digits_run, tmp_path):
    command = ["explain", digits_run.path, "digits"]
    assert softtree(*command).stdout.startswith("gate 0 (")
    assert str(tmp_path / "r.html") in softtree(*command, "--out", tmp_path / "r.html").stdout
    assert_one_message(softtree(*command, "--out", digits_run.path / "model.keras"), ".html")


def test_a_model_with_no_tree_is_named():
    with pytest.raises(InputError, match="SoftTree"):
        describe_tree(keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)]), STUMP_DATA)

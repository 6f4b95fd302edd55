import json

import keras
import numpy as np
import pytest

from keras_softtree import ClassTree, InputError, SoftTree
from keras_softtree.explain import (
    describe_tree,
    explain_input,
    export_text,
    plot_decision,
    plot_tree,
    why,
)
from keras_softtree.explain.decision import decide
from keras_softtree.explain.mistakes import find_confusions
from keras_softtree.inference import evaluate, predict
from keras_softtree.trees import TreeShape
from keras_softtree.trees.hierarchy import Hierarchy
from tests.helpers import array, assert_one_message, softtree

NAMES = ["cat", "bird", "dog"]


def model_of(tree, *others):
    """Its inputs are the logits of its two gates."""
    model = keras.Sequential([keras.Input((2,)), tree])
    tree.set_weights([np.eye(2), np.zeros(2), *others])
    return model


def logits(*chances):
    return np.log(np.array(chances) / (1 - np.array(chances)))


def test_a_class_trees_answer_by_hand():
    model = model_of(ClassTree([{"mammal": [2, 0]}, 1], "linear"))
    assert str(explain_input(model, logits(0.95, 0.2), class_names=NAMES)).splitlines() == [
        "Prediction: cat, with 0.760",
        "  0.950  mammal or bird?  → mammal",
        "  0.800  dog or cat?  → cat  (doubtful)",
        "The steps multiply to 0.760.",
        "The likeliest other answer is dog, with 0.190.",
    ]


def test_a_mixture_says_when_its_leaves_overrule_the_path():
    model = model_of(SoftTree(hierarchy=[[2, 0], 1]), np.array([[0, 0, 1], [0, 0, 1], [0, 1, 0]]))
    decision = explain_input(model, logits(0.95, 0.2), class_names=NAMES)
    assert decision.prediction == "dog"
    assert decision.remarks()[:2] == [
        "This path carries 76.0% of the answer.",
        "It ends at cat, but the leaves overrule that.",
    ]


def test_calibration_figures_by_hand():
    model = model_of(ClassTree([[2, 0], 1], "linear"))
    x = np.array([logits(0.999, 0.999), logits(0.95, 0.95), logits(0.95, 0.2), logits(0.95, 0.2)])
    figures = evaluate(model, {"x": x, "y": np.array([1, 1, 1, 0])}, min_probability=0.9)
    gap = 100 * (0.999**2 + 0.95**2 + 2 * (0.76 - 0.5)) / 4
    assert figures["calibration_error_percent"] == pytest.approx(gap, rel=1e-5)
    assert figures["path_calibration_error_percent"] == pytest.approx(gap, rel=1e-5)
    for name in ("doubtful", "sure"):
        assert figures[f"{name}_mistakes_percent"] == pytest.approx(100 / 3)
    groups = ("right_percent", "single_class_percent", "mean_classes")
    assert [figures[f"group_{name}"] for name in groups] == [25, 50, 1.5]


def test_mistakes_are_laid_at_the_gate_that_made_them():
    hierarchy = Hierarchy.read([[2, 0], 1])
    rows = [(0, 2, 2), (0, 0, 2), (0, 0, 0), (2, 0, 1), (2, 0, 1), (1, 0, 1), (2, 1, 1)]
    found = find_confusions(hierarchy.shape, hierarchy, *np.array(rows).T)
    assert found.wrong_turns == {1: 2, 0: 2}
    assert found.by_pair == {(0, 2): {1: 1}, (0, 1): {0: 2, 4: 1}}
    assert found.by_node == {1: {(0, 2): 1}, 0: {(0, 1): 2}, 4: {(0, 1): 1}}
    assert found.leaves == {2: {3: 2}, 0: {3: 1}, 1: {2: 3, 4: 1}}


def test_without_a_hierarchy_a_class_may_have_several_leaves():
    rows = [(0, 0, 0), (3, 0, 0), (1, 1, 1), (2, 0, 2), (2, 1, 2), (2, 3, 2)]
    found = find_confusions(TreeShape.complete(2), None, *np.array(rows).T)
    assert found.by_pair == {(0, 2): {2: 1}, (1, 2): {0: 1}, (3, 2): {5: 1}}


def test_covering_the_highlighted_pixels_moves_each_gate_more_than_covering_others(digits_run):
    tree, random, wins = describe_tree(digits_run, "digits"), np.random.default_rng(0), []
    source = tree.source
    for row in tree.split.inputs(slice(8)):
        for step in decide(source, row).steps:
            ranked, pixels = np.argsort(-step.evidence.ravel()), row.ravel()
            others = random.permutation(ranked[6:][pixels[ranked[6:]] > 0])
            covered = np.tile(pixels, (2, 1))
            covered[0, ranked[:6]] = covered[1, others[:6]] = 0
            features = source.features(covered.reshape(2, *row.shape))
            ours, theirs = array(source.tree.gate_logits(features))[
                :, tree.shape.position[step.node]
            ]
            wins.append((ours < theirs) == step.went_left)
    assert np.mean(wins) > 0.9
    assert tree.heading(0) in export_text(tree).splitlines()[0]
    assert len(plot_tree(tree).axes[0].texts) == 19


def test_the_command_agrees_with_predict_and_replaces_only_pages(digits_run, tmp_path):
    command, page = ["why", digits_run.path, "digits"], tmp_path / "why.html"
    found = json.loads(softtree(*command, "--row", 7, "--json", "--out", page).stdout)
    wanted = list(predict(digits_run, "digits"))[7]
    assert found["prediction"] == wanted["prediction"]
    assert found["probability"] == pytest.approx(wanted["probability"], abs=1e-5)
    assert all(step["question"] in page.read_text() for step in found["steps"])
    assert "first of 360 inputs" in softtree(*command).stderr
    page.write_text("mine")
    assert_one_message(softtree(*command, "--out", page), "left alone")


def test_a_dense_head_names_its_baseline_and_has_no_path_to_plot():
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.set_weights([np.array([[1.0], [2.0]]), np.zeros(1)])
    assert "For an input of zeros it is 0." in str(explain_input(model, [3, 4]))
    found = explain_input(model, [3, 4], baseline=1)
    assert "For the baseline it is 3." in str(found)
    with pytest.raises(InputError, match="no single tree"):
        plot_decision(found)


def test_the_words_of_an_answer_need_no_evidence(digits_run):
    whole, brief = (why(digits_run, "digits", row=1, evidence=asked) for asked in (True, False))
    assert (str(brief), brief.to_json()) == (str(whole), whole.to_json())
    assert [each.steps[0].evidence.size for each in (whole, brief)] == [64, 0]

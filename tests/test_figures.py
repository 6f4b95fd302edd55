"""Figures that show a model which ignores a rare class."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from keras_softtree.data import Schema, Split
from keras_softtree.data.store import RowStore
from keras_softtree.scoring import Answers, cautions, score, summary
from tests.helpers import normal, softtree


def scored(outputs, targets, names):
    """The figures of a model that answers with its inputs."""
    outputs = np.array(outputs, np.float32)
    schema = Schema(outputs.shape[1:], None, names, outputs.shape[1])
    model = type("Echo", (SimpleNamespace,), {"__call__": lambda _, x: Answers(x)})(schema=schema)
    return score(model, Split(RowStore.of(outputs), np.arange(len(outputs)), np.array(targets)))


def test_figures_by_class_by_hand():
    figures = scored(np.eye(4)[[0, 0, 0, 1, 1, 0]], [0, 0, 0, 0, 1, 2], ("a", "b", "c", "none"))
    assert figures["confusion"] == [[3, 1, 0, 0], [0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]]
    assert figures["balanced_error_percent"] == pytest.approx((25 + 0 + 100) / 3)
    assert [list(own.values()) for own in figures["per_class"].values()] == [
        [4, 4, 75, 75],
        [1, 2, 100, 50],
        [1, 0, 0, None],
        [0, 0, None, None],
    ]
    assert summary(figures) == "error 33.33% (balanced 41.67%)"
    assert cautions(figures) == [
        "The model is no better than always answering the commonest class, 'a'.",
        "The model never predicts 'c' on these rows.",
    ]


@pytest.mark.parametrize("rare", [0, 1])
def test_two_classes_are_ranked_for_the_rare_one(rare):
    chance, is_rare = (
        np.array([0.4, 0.35, 0.3, 0.2, 0.1, 0.1, 0.1]),
        np.array([1, 0, 1, 0, 0, 0, 0]),
    )
    outputs = np.c_[1 - chance, chance] if rare else np.c_[chance, 1 - chance]
    figures = scored(outputs, is_rare if rare else 1 - is_rare, ("a", "b"))
    assert figures["positive_class"] == "ab"[rare]
    assert figures["roc_auc"] == pytest.approx(9 / 10)
    assert figures["average_precision"] == pytest.approx((1 + 2 / 3) / 2)


def test_a_good_model_or_rows_of_one_class_get_no_caution():
    assert cautions(scored(np.eye(2)[[0, 1]], [0, 1], ("a", "b"))) == []
    single = scored(np.eye(2)[[0, 0]], [0, 0], ("a", "b"))
    assert (cautions(single), "roc_auc" in single) == ([], False)


def test_a_regressor_is_held_against_the_mean():
    figures = scored([[0], [0]], [[1], [5]], None)
    assert figures["baseline_rmse"] == 2
    assert cautions(figures) == ["The model is no better than always answering the mean."]
    assert cautions(scored([[2], [4]], [[1], [5]], None)) == []


def test_each_command_says_when_a_model_ignores_the_rare_class(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(normal(400, 2), columns=["a", "b"])
    frame.assign(y=np.where(np.arange(400) % 20, "no", "<yes>")).to_csv("t.csv", index=False)
    options = ["t.csv", "--target", "y", "--depth", 1, "--min-leaf-rows", 50]
    for command in (
        ["train", *options, "--head", "cart", "--out", "run"],
        ["tune", *options, "--head", "cart", "--space", "stop-purity=0.9,1", "--out", "search"],
        ["evaluate", "run", "t.csv"],
        ["export", "run", "--format", "tflite", "--out", "m.tflite", "--data", "t.csv"],
        ["compare", *options, "--heads", "cart"],
    ):
        printed = softtree(*command).stdout
        assert "no better than always answering the commonest class, 'no'" in printed
        assert "never predicts '<yes>'" in printed
        assert "balanced" in printed.lower()
    assert pd.read_csv("runs/compare-t/comparison.csv")["test_balanced_error_percent"][0] == 50
    figures = json.loads(softtree("evaluate", "run", "t.csv", "--json").stdout)
    assert figures["confusion"] == [[0, 4], [0, 76]]
    softtree("explain", "run", "t.csv", "--out", "report.html")
    assert "never predicts &#39;&lt;yes&gt;" in (tmp_path / "report.html").read_text()

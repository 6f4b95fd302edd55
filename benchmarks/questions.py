"""How far the questions of finished runs can be trusted, on DATA's test split."""

import argparse

import numpy as np
from measuring import means, print_table
from purity import FASHION_GROUPS, routing_purity

from keras_softtree.data import load_split
from keras_softtree.explain.decision import decide
from keras_softtree.explain.tree_model import TreeModel
from keras_softtree.inference import evaluate
from keras_softtree.opening import load_model
from keras_softtree.runs import Run

IMAGES, COVERED_SHARE = 100, 0.05


def covering(run, data):
    """How far each gate's logit falls when pixels are blacked out: its evidence, or others.

    The others are as many, drawn from the pixels that are not black, or the brightest of them.
    """
    source, random, falls = TreeModel(load_model(run)), np.random.default_rng(0), []
    for row in load_split(data, run.schema).sample(IMAGES).inputs():
        brightness = row.sum(axis=2).ravel()
        count = round(COVERED_SHARE * len(brightness))
        for step in decide(source, row).steps:
            ranked = np.argsort(-step.evidence.sum(axis=2).ravel())
            lit = random.permutation(ranked[count:][brightness[ranked[count:]] > 0])
            choices = ([], ranked[:count], lit[:count], lit[np.argsort(-brightness[lit])[:count]])
            images = np.tile(row.reshape(len(brightness), -1), (len(choices), 1, 1))
            for image, pixels in zip(images, choices, strict=True):
                image[pixels] = 0
            logits = source.tree.gate_logits(source.features(images.reshape(-1, *row.shape)))
            whole, *covered = np.asarray(logits)[:, source.shape.position[step.node]]
            falls.append((whole - np.array(covered)) * (1 if step.went_left else -1))
    evidence, others, brightest = np.transpose(falls)
    return {
        "Fall, evidence": float(evidence.mean()),
        "Fall, others": float(others.mean()),
        "Fall, brightest": float(brightest.mean()),
        "Evidence moves it more than both, %": 100
        * float(np.mean(evidence > np.maximum(abs(others), abs(brightest)))),
    }


def trust(test):
    """From the figures of `evaluate` with a `min_probability`."""
    return {
        "Calibration error": test["calibration_error_percent"],
        "Of the path": test["path_calibration_error_percent"],
        "Mistakes with a doubtful gate": test["doubtful_mistakes_percent"],
        "Mistakes with a sure path": test["sure_mistakes_percent"],
        "Group right": test["group_right_percent"],
        "One class": test["group_single_class_percent"],
        "Mean classes": test["group_mean_classes"],
    }


def measure(run, data, is_fashion):
    test = evaluate(run, data, min_probability=0.99)
    return {
        "Seed": run.settings["seed"],
        **({"Dendrogram purity": routing_purity(run, data, FASHION_GROUPS)} if is_fashion else {}),
        **trust(test),
        **covering(run, data),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("runs", nargs="+")
    asked = parser.parse_args()
    rows = [measure(Run(run), asked.data, "fashion" in asked.data) for run in asked.runs]
    print_table([*rows, means(rows)])

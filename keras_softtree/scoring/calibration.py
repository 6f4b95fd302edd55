"""Whether a classifier's probabilities, and those on its paths, can be taken at their word."""

from typing import Any

import numpy as np

from keras_softtree.data import Schema
from keras_softtree.scoring.predictor import Answers

DOUBTFUL, SURE = 0.9, 0.99

_BINS = 15


def calibration_rows(answers: Answers, schema: Schema) -> dict[str, np.ndarray]:
    """What `calibration_figures` needs of a batch."""
    predicted = schema.predicted(answers.outputs)
    rows = {"predicted": predicted, "stated": answers.outputs[np.arange(len(predicted)), predicted]}
    if answers.steps is not None:
        rows |= {"path": answers.steps.prod(axis=1), "weakest": answers.steps.min(axis=1)}
        if schema.hierarchy is not None:
            rows["path_class"] = schema.hierarchy.classes[answers.answer_leaf]
    return rows


def calibration_figures(rows: dict[str, np.ndarray], labels: np.ndarray) -> dict[str, Any]:
    wrong = rows["predicted"] != labels
    figures = {"calibration_error_percent": calibration_error(rows["stated"], ~wrong)}
    if "path_class" in rows:
        right_leaf = rows["path_class"] == labels
        figures["path_calibration_error_percent"] = calibration_error(rows["path"], right_leaf)
    if "path" in rows and wrong.any():
        figures["doubtful_mistakes_percent"] = _percent(rows["weakest"][wrong] < DOUBTFUL)
        figures["sure_mistakes_percent"] = _percent(rows["path"][wrong] > SURE)
    return figures


def calibration_error(stated: np.ndarray, right: np.ndarray) -> float:
    """The expected calibration error, in points.

    >>> calibration_error(np.array([0.75, 0.75, 1, 1]), np.array([True, False, True, True]))
    12.5
    """
    bins = (np.nan_to_num(stated) * _BINS).astype(int).clip(0, _BINS - 1)
    return float(100 * np.abs(np.bincount(bins, stated - right)).sum() / len(stated))


def _percent(holds: np.ndarray) -> float:
    return float(100 * holds.mean())

"""Figures that show what the error rate hides when a class is rare."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_softtree.columns import distinct

MOST_CONFUSION_CLASSES = 256
"""The matrix grows with the square of the classes, and every run stores it."""


def class_figures(
    names: Sequence[str], labels: np.ndarray, predicted: np.ndarray
) -> dict[str, Any]:
    """Errors by class. Classes with no rows do not count towards the balanced error."""
    count = len(names)
    rows, answers, right = (
        np.bincount(values, minlength=count).tolist()
        for values in (labels, predicted, labels[labels == predicted])
    )
    per_class = {
        name: {
            "rows": own,
            "predicted": given,
            "recall_percent": 100 * hits / own if own else None,
            "precision_percent": 100 * hits / given if given else None,
        }
        for name, own, given, hits in zip(distinct(names), rows, answers, right, strict=True)
    }
    misses = [100 * (1 - hits / own) for own, hits in zip(rows, right, strict=True) if own]
    figures = {"balanced_error_percent": sum(misses) / len(misses), "per_class": per_class}
    if count <= MOST_CONFUSION_CLASSES:
        cells = np.bincount(labels * count + predicted, minlength=count**2)
        figures["confusion"] = cells.reshape(count, count).tolist()
    return figures


def two_class_figures(
    names: Sequence[str], labels: np.ndarray, probabilities: np.ndarray
) -> dict[str, Any]:
    """How well the probabilities rank the rows. It takes rows of both classes."""
    from sklearn.metrics import average_precision_score, roc_auc_score

    first, second = np.bincount(labels, minlength=2)
    if not (first and second and np.isfinite(probabilities).all()):
        return {}
    # Names are sorted, so the rare class may come first, as with "fraud" and "genuine".
    positive = 0 if second > 2 * first else 1
    truth, scores = labels == positive, probabilities[:, positive]
    return {
        "roc_auc": float(roc_auc_score(truth, scores)),
        "average_precision": float(average_precision_score(truth, scores)),
        "positive_class": names[positive],
    }

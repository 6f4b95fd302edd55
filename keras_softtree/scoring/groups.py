"""Answering with a group of classes where no single class is likely enough."""

from typing import Any

import numpy as np

from keras_softtree.data import Schema
from keras_softtree.errors import InputError, check_number
from keras_softtree.trees.hierarchy import Hierarchy
from keras_softtree.trees.questions import Questions


def groups_of(schema: Schema, min_probability: float) -> Questions:
    """The words for a model's groups, if `min_probability` can be asked of it."""
    check_number("min_probability", min_probability, 0, 1, "(]")
    if schema.hierarchy is None or schema.class_names is None:
        raise InputError(
            "`min_probability` needs a classifier with a hierarchy. Train one with "
            "`hierarchy='induced'`, or convert a dense one."
        )
    return Questions(schema.hierarchy, schema.class_names)


def group_figures(hierarchy: Hierarchy, places: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """How often the groups at these positions hold each row's class, and how small they are."""
    (starts, ends), leaves = hierarchy.shape.spans[places].T, hierarchy.leaf_of[labels]
    return {
        "group_right_percent": float(100 * np.mean((starts <= leaves) & (leaves < ends))),
        "group_single_class_percent": float(100 * np.mean(ends - starts == 1)),
        "group_mean_classes": float(np.mean(ends - starts)),
    }

"""XGBoost's boosted trees, read from the JSON form that it documents."""

import json
import math
from typing import Any

import numpy as np

from keras_softtree.errors import InputError, listing
from keras_softtree.layers import ClassicTrees
from keras_softtree.trees.nodes import Nodes

_LINKS = {
    "binary:logistic": "two_classes",
    "multi:softprob": "softmax",
    "multi:softmax": "softmax",
    "reg:logistic": "sigmoid",
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), "exp"),
    **dict.fromkeys(("reg:squarederror", "reg:absoluteerror", "reg:quantileerror"), "identity"),
    **dict.fromkeys(("reg:pseudohubererror", "reg:squaredlogerror"), "identity"),
}


def from_xgboost(model: Any) -> ClassicTrees:
    """A layer that gives a classifier's `predict_proba`, or a regressor's `predict` as columns.

    Args:
        model: A fitted `XGBClassifier`, `XGBRegressor` or `Booster`. As in their own `predict`,
            the first two end at the best round if they stopped early, and a booster does not.
    """
    learner = json.loads(_booster(model).save_raw("json"))["learner"]
    link = _checked_link(learner)
    sizes, forest = learner["learner_model_param"], learner["gradient_booster"]["model"]
    sums = max(int(sizes["num_class"]), int(sizes["num_target"]))
    if link == "two_classes" and sums > 1:
        raise InputError("An XGBoost classifier with several targets is not supported.")

    by_sum = np.argsort(forest["tree_info"], kind="stable").reshape(sums, -1)
    trees = [_nodes(forest["trees"][index]) for index in by_sum.T.ravel()]
    # The base score is stored as an answer, such as a probability, but for softmax.
    offset = np.broadcast_to(np.float32(json.loads(sizes["base_score"])), sums).astype(np.float64)
    if link in ("two_classes", "sigmoid"):
        offset = np.log(offset / (1 - offset))
    elif link == "exp":
        offset = np.log(offset)
    return ClassicTrees.from_nodes(trees, int(sizes["num_feature"]), offset, False, link)


def _booster(model: Any) -> Any:
    import xgboost

    name = type(model).__name__
    if isinstance(model, xgboost.Booster):
        return model
    if not isinstance(model, xgboost.XGBModel):
        raise InputError(
            f"{name} is not supported. Give an XGBClassifier, XGBRegressor or Booster."
        )
    if not model.__sklearn_is_fitted__():
        raise InputError(f"This {name} has not been fitted.")
    if model.missing is not None and not math.isnan(model.missing):
        raise InputError(f"`missing={model.missing}` is not supported. Mark missing values as NaN.")
    if callable(model.objective):
        raise InputError("A custom objective is not supported.")
    booster = model.get_booster()
    stopped_early = booster.attr("best_iteration") is not None and model.booster != "gblinear"
    return booster[: booster.best_iteration + 1] if stopped_early else booster


def _checked_link(learner: dict[str, Any]) -> str:
    booster, objective = learner["gradient_booster"], learner["objective"]["name"]
    if booster["name"] != "gbtree" or "weight_drop" in booster["model"]:
        name = "dart" if booster["name"] == "gbtree" else booster["name"]
        raise InputError(f"XGBoost's booster '{name}' is not supported, only 'gbtree'.")
    if objective not in _LINKS:
        raise InputError(
            f"XGBoost's objective '{objective}' is not supported. These are: {listing(_LINKS, 99)}."
        )
    trees = booster["model"]["trees"]
    if not trees:
        raise InputError("This XGBoost model has no trees.")
    if any(any(tree["split_type"]) for tree in trees):
        raise InputError("XGBoost's categorical splits are not supported. One-hot encode instead.")
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in trees):
        raise InputError("XGBoost's multi_strategy 'multi_output_tree' is not supported.")
    return _LINKS[objective]


def _nodes(tree: dict[str, Any]) -> Nodes:
    # One array holds the thresholds of the gates and the values of the leaves.
    numbers = np.array(tree["split_conditions"], np.float32)
    left, right, feature, missing_left = (
        np.array(tree[name])
        for name in ("left_children", "right_children", "split_indices", "default_left")
    )
    return Nodes(left, right, feature, numbers, missing_left, numbers[:, None])

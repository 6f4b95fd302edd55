"""XGBoost's boosted trees, read from the JSON form that it documents."""

import json
import math
from functools import partial
from typing import Any

import numpy as np

from keras_softtree.conversion.probing import check_against, probe_rows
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


def from_xgboost(model: Any, *, sparse: bool = False) -> ClassicTrees:
    """A layer that gives a classifier's `predict_proba`, or a regressor's `predict` as columns.

    Args:
        model: A fitted `XGBClassifier`, `XGBRegressor` or `Booster`. As in their own `predict`,
            the first two end at the best round if they stopped early, and a booster does not.
        sparse: Whether the model is used on sparse matrices. XGBoost takes the entries that they
            leave out for missing values, so the layer then takes zeros for missing too.
    """
    booster = _booster(model)
    learner = json.loads(booster.save_raw("json"))["learner"]
    sizes = learner["learner_model_param"]
    sums = max(int(sizes["num_class"]), int(sizes["num_target"]))
    link, forest = _link(model, learner, sums), learner["gradient_booster"]["model"]

    by_sum = np.argsort(forest["tree_info"], kind="stable").reshape(sums, -1)
    trees = [_nodes(forest["trees"][index]) for index in by_sum.T.ravel()]
    # The base score is stored on the output's scale, such as a probability, except for softmax.
    offset = np.broadcast_to(np.float32(json.loads(sizes["base_score"])), sums).astype(np.float64)
    if link in ("two_classes", "sigmoid"):
        offset = np.log(offset / (1 - offset))
    elif link == "exp":
        offset = np.log(offset)
    layer = ClassicTrees.from_nodes(
        trees,
        int(sizes["num_feature"]),
        offset,
        ties_left=False,
        link=link,
        feature_names=booster.feature_names,
        zero_is_missing=sparse,
    )
    rows = probe_rows(layer, trees, [np.nan, 0, -np.inf, np.inf])
    check_against(layer, rows, partial(_answers, model, link, sparse), type(model).__name__)
    return layer


def _answers(model: Any, link: str, sparse: bool, rows: np.ndarray) -> np.ndarray:
    """What the model itself answers, in the layer's form."""
    import xgboost
    from scipy import special
    from scipy.sparse import csr_matrix

    x = csr_matrix(rows) if sparse else rows
    if not isinstance(model, xgboost.Booster):
        return getattr(model, "predict_proba", model.predict)(x, validate_features=False)
    if link == "softmax":  # One of its objectives answers with the class alone.
        margins = model.inplace_predict(x, predict_type="margin", validate_features=False)
        return special.softmax(margins, axis=1)
    values = model.inplace_predict(x, validate_features=False)
    return np.c_[1 - values, values] if link == "two_classes" else values


def _link(model: Any, learner: dict[str, Any], sums: int) -> str:
    import xgboost

    objective = _checked_objective(learner)
    link = _LINKS[objective]
    if link in ("two_classes", "sigmoid") and isinstance(model, xgboost.XGBModel):
        link = "two_classes" if hasattr(model, "predict_proba") else "sigmoid"
    if link == "two_classes" and sums > 1:
        raise InputError("An XGBoost classifier with several targets is not supported.")
    sorts_quantiles = tuple(map(int, xgboost.__version__.split(".")[:2])) >= (3, 4)
    return "sorted" if objective == "reg:quantileerror" and sums > 1 and sorts_quantiles else link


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


def _checked_objective(learner: dict[str, Any]) -> str:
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
    return str(objective)


def _nodes(tree: dict[str, Any]) -> Nodes:
    # One array holds the thresholds of the gates and the values of the leaves.
    numbers = np.array(tree["split_conditions"], np.float32)
    left, right, feature, missing_left = (
        np.array(tree[name])
        for name in ("left_children", "right_children", "split_indices", "default_left")
    )
    return Nodes(left, right, feature, numbers, missing_left, numbers[:, None])

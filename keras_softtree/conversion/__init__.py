"""Fitted models as tree layers. scikit-learn and XGBoost are imported only for their own."""

from keras_softtree.conversion.dense import from_dense
from keras_softtree.conversion.induction import induce_hierarchy
from keras_softtree.conversion.sklearn_trees import from_sklearn
from keras_softtree.conversion.softening import soften
from keras_softtree.conversion.xgboost_trees import from_xgboost

__all__ = ["from_dense", "from_sklearn", "from_xgboost", "induce_hierarchy", "soften"]

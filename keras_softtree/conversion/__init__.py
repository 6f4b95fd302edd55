"""Fitted scikit-learn and XGBoost models as layers. Neither library is imported until then."""

from keras_softtree.conversion.sklearn_trees import from_sklearn
from keras_softtree.conversion.softening import soften
from keras_softtree.conversion.xgboost_trees import from_xgboost

__all__ = ["from_sklearn", "from_xgboost", "soften"]

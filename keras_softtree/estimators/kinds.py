"""The estimators and their parameters. What is None, the default recipe chooses."""

from dataclasses import dataclass
from typing import Any

from keras_softtree.estimators.rules import WithRules
from keras_softtree.estimators.tasks import Classifier, Regressor


@dataclass(kw_only=True, repr=False, eq=False)
class _Shared:
    depth: int | None = None
    categorical: Any = None
    missing: Any = None
    date_order: str | None = None
    decimal: str | None = None
    numeric: Any = None
    random_state: Any = None


@dataclass(kw_only=True, repr=False, eq=False)
class _Soft(_Shared):
    leaves: str | None = None
    keep_probability: float | None = None
    weight_decay: float | None = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    validation_fraction: float | None = None
    patience: int | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class _Classes:
    class_weight: Any = None


@dataclass(kw_only=True, repr=False, eq=False)
class _Tree(_Soft):
    _head = "tree"
    soften: bool = False


@dataclass(kw_only=True, repr=False, eq=False)
class _Forest(_Soft):
    _head = "forest"
    num_trees: int | None = None
    feature_fraction: float | None = None
    row_fraction: float | None = None
    boosting_rounds: int | None = None
    monotone: Any = None


@dataclass(kw_only=True, repr=False, eq=False)
class _Rules(_Shared, WithRules):
    _head = "rules"
    max_terms: int | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class SoftTreeClassifier(_Classes, _Tree, Classifier):
    """One soft tree for classes.

    >>> SoftTreeClassifier(depth=3)
    SoftTreeClassifier(depth=3)
    """


class SoftTreeRegressor(_Tree, Regressor):
    """One soft tree for one or more numeric targets."""


@dataclass(kw_only=True, repr=False, eq=False)
class SoftForestClassifier(_Classes, _Forest, Classifier):
    """Soft and boosted trees for classes."""


@dataclass(kw_only=True, repr=False, eq=False)
class SoftForestRegressor(_Forest, Regressor):
    """Soft and boosted trees for one or more numeric targets."""

    loss: str | None = None
    quantile: float | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class RuleTreeClassifier(_Classes, _Rules, Classifier):
    """A hard tree for classes, with a few terms in each gate. `export_rules` prints it."""


@dataclass(kw_only=True, repr=False, eq=False)
class RuleTreeRegressor(_Rules, Regressor):
    """A hard tree for one or more numeric targets, with a few terms in each gate."""

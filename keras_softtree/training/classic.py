"""Growing classic heads, with scikit-learn and XGBoost."""

from typing import Any

import keras
import numpy as np

from keras_softtree.conversion import from_sklearn, from_xgboost, soften
from keras_softtree.data import Dataset, Schema, Split
from keras_softtree.errors import InputError
from keras_softtree.extras import require_extra
from keras_softtree.layers import SoftTree
from keras_softtree.models import assemble
from keras_softtree.training.building import fit_inputs
from keras_softtree.training.settings import Settings


class Grower:
    """A classic head that is ready to grow."""

    def __init__(self, settings: Settings, data: Dataset) -> None:
        if settings.head == "xgboost":
            require_extra("xgboost")
        self.settings, self.data = settings, data
        self._preprocessing = fit_inputs(settings, data.schema, data.train).preprocessing()
        self._x = _features(settings, data.train, self._preprocessing)

    def grow(self) -> keras.Model:
        settings, schema = self.settings, self.data.schema
        estimator = _fitted(settings, schema, self._x, self.data.train)
        if settings.head == "xgboost":
            head = from_xgboost(estimator)
        else:
            head = from_sklearn(estimator, stop_purity=settings.stop_purity)
        head.name = settings.head.replace("-", "_")
        return assemble(schema.input_shape, [self._preprocessing, head])


def softened_cart(
    settings: Settings, schema: Schema, rows: Split, preprocessing: keras.Layer
) -> SoftTree:
    """Grow CART on the features that a soft tree will see, and soften it."""
    x = _features(settings, rows, preprocessing)
    return soften(
        _fitted(settings, schema, x, rows),
        x,
        linear_leaves=settings.leaves == "linear",
        stop_purity=settings.stop_purity,
        memory_limit_gb=settings.memory_limit_gb,
    )


def _features(settings: Settings, rows: Split, preprocessing: keras.Layer) -> np.ndarray:
    width = np.size(preprocessing(rows.inputs(slice(1))))
    if (needed := 4 * width * len(rows) / 1e9) > settings.memory_limit_gb:
        raise InputError(
            f"Classic trees need all {len(rows):,} rows of {width:,} features in memory: "
            f"{needed:.3g} GB, past the limit of {settings.memory_limit_gb:g} GB. Use fewer rows, "
            "or raise `memory_limit_gb`."
        )
    batches = [np.reshape(preprocessing(inputs), (-1, width)) for inputs, _ in rows.batches(4096)]
    return np.concatenate(batches)


def _fitted(settings: Settings, schema: Schema, x: np.ndarray, rows: Split) -> Any:
    classes = schema.class_names is not None
    y, weights = rows.targets, rows.weights
    if not classes and schema.outputs == 1:
        y = y[:, 0]
    if classes and len(absent := np.setdiff1d(np.arange(schema.outputs), y)):
        # Both libraries count the classes that they see, so each absent one gets a weightless row.
        weights = np.r_[np.ones(len(y)) if weights is None else weights, np.zeros(len(absent))]
        x, y = np.r_[x, x[:1].repeat(len(absent), axis=0)], np.r_[y, absent]
    return _estimator(settings, classes).fit(x, y, sample_weight=weights)


def _estimator(settings: Settings, classes: bool) -> Any:
    """What the settings leave open stays at the library's default."""
    shared: dict[str, Any] = {"max_depth": settings.depth, "random_state": settings.seed}
    if settings.head == "xgboost":
        import xgboost

        return (xgboost.XGBClassifier if classes else xgboost.XGBRegressor)(
            n_estimators=settings.num_trees,
            learning_rate=settings.learning_rate,
            subsample=settings.row_fraction,
            colsample_bytree=settings.feature_fraction,
            **shared,
        )

    from sklearn import ensemble, tree

    shared["min_samples_leaf"] = settings.min_leaf_rows
    if settings.head != "random-forest":
        if classes:
            return tree.DecisionTreeClassifier(criterion="entropy", **shared)
        return tree.DecisionTreeRegressor(**shared)
    # To scikit-learn, None is a value, and not a wish for its default.
    given = {"n_estimators": settings.num_trees, "max_features": settings.feature_fraction}
    shared |= {name: value for name, value in given.items() if value is not None}
    kind = ensemble.RandomForestClassifier if classes else ensemble.RandomForestRegressor
    return kind(max_samples=settings.row_fraction, n_jobs=-1, **shared)

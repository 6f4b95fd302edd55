"""XGBoost's boosted trees, with its own defaults."""

from typing import Any

from keras_softtree.heads.head import Head
from keras_softtree.recipes.rules import always
from keras_softtree.trainers.trainer import Job, Trainer


def _trainer(job: Job) -> Trainer:
    from xgboost import XGBClassifier, XGBRegressor

    from keras_softtree.conversion import from_xgboost
    from keras_softtree.trainers.classic import ClassicTrainer

    settings = job.settings
    estimator = (XGBClassifier if job.data.schema.is_classification else XGBRegressor)(
        max_depth=settings.depth,
        n_estimators=settings.num_trees,
        learning_rate=settings.learning_rate,
        subsample=settings.row_fraction,
        colsample_bytree=settings.feature_fraction,
        random_state=settings.seed,
    )
    return ClassicTrainer(job, estimator, from_xgboost, _predict)


def _predict(fitted: Any, x: Any) -> Any:
    return getattr(fitted, "predict_proba", fitted.predict)(x)


HEAD = Head(
    options=("depth", "num_trees", "learning_rate", "feature_fraction", "row_fraction"),
    defaults=(always(learning_rate=None),),
    search_axes=("depth", "feature_fraction"),
    trainer=_trainer,
    extra="xgboost",
)

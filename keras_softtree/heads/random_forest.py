"""scikit-learn's random forest, with its own defaults."""

from functools import partial

from keras_softtree.heads import cart
from keras_softtree.heads.head import Head
from keras_softtree.trainers.trainer import Job, Trainer


def _trainer(job: Job) -> Trainer:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    from keras_softtree.conversion.sklearn_trees import from_spent_forest
    from keras_softtree.trainers.classic import ClassicTrainer

    settings = job.settings
    own = {
        "n_estimators": settings.num_trees,
        "max_features": settings.feature_fraction,
        "max_samples": settings.row_fraction,
    }
    # To scikit-learn, None is a value of its own, and does not mean the default.
    given = {name: value for name, value in own.items() if value is not None}
    kind = RandomForestClassifier if job.data.schema.is_classification else RandomForestRegressor
    forest = kind(n_jobs=-1, **cart.arguments(job), **given)
    return ClassicTrainer(job, forest, partial(from_spent_forest, stop_purity=settings.stop_purity))


HEAD = Head(
    options=(*cart.HEAD.options, "num_trees", "feature_fraction", "row_fraction"),
    search_axes=("feature_fraction",),
    trainer=_trainer,
)

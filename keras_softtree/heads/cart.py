"""scikit-learn's decision tree."""

from functools import partial
from typing import Any

from keras_softtree.heads.head import Head
from keras_softtree.recipes.rules import always
from keras_softtree.trainers.trainer import Job, Trainer

GROWTH_OPTIONS = ("min_leaf_rows", "stop_purity")


def arguments(job: Job) -> dict[str, Any]:
    """Those that scikit-learn's trees and forests share."""
    settings = job.settings
    return {
        "max_depth": settings.depth,
        "min_samples_leaf": settings.min_leaf_rows,
        "random_state": settings.seed,
    }


def estimator(job: Job) -> Any:
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    if job.data.schema.is_classification:
        return DecisionTreeClassifier(criterion="entropy", **arguments(job))
    return DecisionTreeRegressor(**arguments(job))


def sklearn_trainer(job: Job, unfitted: Any) -> Trainer:
    from keras_softtree.conversion import from_sklearn
    from keras_softtree.trainers.classic import ClassicTrainer

    return ClassicTrainer(
        job, unfitted, partial(from_sklearn, stop_purity=job.settings.stop_purity)
    )


HEAD = Head(
    options=("depth", *GROWTH_OPTIONS),
    defaults=(always(depth=5),),
    search_axes=("depth",),
    trainer=lambda job: sklearn_trainer(job, estimator(job)),
    has_rules=True,
)

"""A soft forest."""

import math
from typing import Any

from keras_softtree.defaults import FOREST_TERMS
from keras_softtree.heads import soft
from keras_softtree.heads.head import Head
from keras_softtree.recipes.rules import Case, always, when
from keras_softtree.trainers.trainer import Job, Trainer

_LAYER_OPTIONS = ("num_trees", "feature_fraction", "row_fraction")


def _table_temperature(case: Case) -> float:
    # A number and its bins vary about four times as much as a category.
    variance = sum(2.5 if column.categories is None else 0.6 for column in case.schema.columns)
    return math.sqrt(variance * case.feature_fraction + 4) / 2


_DEFAULTS = (
    *soft.DEFAULTS,
    always(leaves="constant", num_trees=64, feature_fraction=1, row_fraction=1),
    always(**FOREST_TERMS._asdict()),
    # Each class needs several leaves in each tree.
    when(lambda c: c.schema.outputs > 8, depth=6, num_trees=32),
    # Leaves need larger steps than gates, and the temperature slows only the gates.
    when(
        lambda c: c.schema.is_table,
        feature_fraction=0.5,
        learning_rate=0.1,
        temperature=_table_temperature,
    ),
)


def _trainer(job: Job) -> Trainer:
    from keras_softtree.layers import SoftForest
    from keras_softtree.trainers.gradient import GradientTrainer
    from keras_softtree.trainers.preprocessing import fit_preprocessing

    def head(features: Any) -> Any:
        own = {name: getattr(job.settings, name) for name in _LAYER_OPTIONS}
        return soft.make_layer(SoftForest, job, features.shape[-1], **own)(features)

    return GradientTrainer(job, fit_preprocessing(job, "binned"), head)


HEAD = Head(
    options=(*soft.OPTIONS, *_LAYER_OPTIONS, "tree_loss"),
    defaults=_DEFAULTS,
    search_axes=("depth", "z_dim", "feature_fraction"),
    trainer=_trainer,
)

"""A soft forest. On a table, boosted hard trees join it."""

import math
from typing import Any

from keras_softtree.defaults import FOREST_TERMS
from keras_softtree.heads import soft
from keras_softtree.heads.head import Head
from keras_softtree.recipes.default import epochs_for
from keras_softtree.recipes.rules import Case, Need, always, when
from keras_softtree.trainers.trainer import Job, Trainer

_LAYER_OPTIONS = ("num_trees", "feature_fraction", "row_fraction")
# Boosting holds several values for each row and output. Past these, the soft trees stand alone.
_MOST_BOOSTED_OUTPUTS, _MOST_BOOSTED_CELLS = 256, 500_000_000


def _table_temperature(case: Case) -> float:
    # A number and its bins vary about four times as much as a category.
    variance = sum(2.5 if column.categories is None else 0.6 for column in case.schema.columns)
    return math.sqrt(variance * case.feature_fraction + 4) / 2


def _can_boost(case: Case) -> bool:
    cells = case.rows * (8 * case.schema.outputs + 2 * case.schema.input_size)
    fits = case.schema.outputs <= _MOST_BOOSTED_OUTPUTS and cells <= _MOST_BOOSTED_CELLS
    return bool(fits and case.recipe == "default") or "monotone" in case.given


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
    when(_can_boost, boosting_rounds=600),
    # The hard trees take the detail, so the soft ones can be few, and quick to train.
    when(
        lambda c: c.boosting_rounds,
        num_trees=16,
        feature_fraction=1,
        tree_loss=1,
        temperature=lambda c: _table_temperature(c) / 2,
        batch_size=lambda c: min(256, max(32, 2 ** round(math.log2(c.rows / 12)))),
        epochs=lambda c: max(3, min(60, epochs_for(1200, c))),
    ),
    when(lambda c: "quantile" in c.given, loss="quantile"),
    always(quantile=0.5),
)


def _trainer(job: Job) -> Trainer:
    from keras_softtree.layers import SoftForest
    from keras_softtree.trainers.boosting.trainer import BoostedTrainer
    from keras_softtree.trainers.gradient import GradientTrainer
    from keras_softtree.trainers.preprocessing import fit_preprocessing

    def head(features: Any) -> Any:
        own = {name: getattr(job.settings, name) for name in _LAYER_OPTIONS}
        own |= {"activation": "exponential"} if job.settings.loss == "poisson" else {}
        return soft.make_layer(SoftForest, job, features.shape[-1], **own)(features)

    if job.settings.boosting_rounds:
        return BoostedTrainer(job, head)
    return GradientTrainer(job, fit_preprocessing(job, "binned"), head)


_NEEDS = {
    "monotone": Need(
        lambda c: c.boosting_rounds and len(c.schema.class_names or ()) <= 2,
        "applies only to a table with a number or two classes to predict, and `boosting_rounds`",
    ),
    "loss": Need(lambda c: not c.schema.is_classification, "applies only to regression"),
    "quantile": Need(lambda c: c.loss == "quantile", "applies only with `loss='quantile'`"),
}

HEAD = Head(
    options=(*soft.OPTIONS, *_LAYER_OPTIONS, "tree_loss", "boosting_rounds", *_NEEDS),
    needs=_NEEDS,
    defaults=_DEFAULTS,
    search_axes=("depth", "z_dim", "feature_fraction", "boosting_rounds"),
    trainer=_trainer,
)

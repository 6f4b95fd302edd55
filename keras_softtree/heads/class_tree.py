"""A tree with one leaf for each class, and no more weights than a dense head."""

from typing import Any

from keras_softtree.errors import InputError
from keras_softtree.heads.head import GRADIENT_OPTIONS, Head
from keras_softtree.recipes.rules import always, raw, when
from keras_softtree.trainers.trainer import Job, Trainer

MOST_SOFT_TREE_CLASSES = 32
"""A soft tree's weights grow with the square of the classes, if each is to have a leaf."""


def _suits(schema: Any) -> bool:
    # A table has no backbone, and its few columns need more than a linear model.
    many = schema.is_classification and schema.outputs > MOST_SOFT_TREE_CLASSES
    return bool(many and not schema.is_table)


def _trainer(job: Job) -> Trainer:
    from keras_softtree.layers import ClassTree
    from keras_softtree.trainers.gradient import GradientTrainer
    from keras_softtree.trainers.preprocessing import fit_preprocessing

    if (hierarchy := job.data.schema.hierarchy) is None:
        raise InputError("A class tree needs classes to predict, and a `hierarchy` of them.")

    def head(features: Any) -> Any:
        return ClassTree(hierarchy, job.settings.gates, name="class_tree")(features)

    return GradientTrainer(job, fit_preprocessing(job, "scaled"), head)


HEAD = Head(
    options=(*GRADIENT_OPTIONS, "gates", "hierarchy"),
    defaults=(
        always(gates="pooled", hierarchy="induced"),
        # On many raw inputs it overfits, and its probabilities are then far too sure.
        when(lambda c: raw(c) and c.schema.input_size >= 256, weight_decay=0.3, dropout=0.25),
    ),
    search_axes=("z_dim", "learning_rate"),
    trainer=_trainer,
    suits=_suits,
)

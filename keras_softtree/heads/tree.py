"""One soft tree, which may start from a CART tree."""

import math
from typing import Any

from keras_softtree.defaults import HIERARCHY_TERMS, TermWeights, tree_terms
from keras_softtree.heads import cart, soft
from keras_softtree.heads.class_tree import MOST_SOFT_TREE_CLASSES
from keras_softtree.heads.head import Head
from keras_softtree.heads.soft import raw_constant, raw_linear
from keras_softtree.recipes.rules import Case, Need, always, classifies_images, raw, when
from keras_softtree.trainers.trainer import Job, Trainer


def _has_hierarchy(case: Case) -> bool:
    return bool(case.hierarchy != "none")


def _gets_hierarchy(case: Case) -> bool:
    """On raw inputs, a leaf for each class would be too few to be accurate."""
    fits = case.schema.outputs <= MOST_SOFT_TREE_CLASSES and case.leaves == "linear"
    return bool(fits and not raw(case) and "depth" not in case.given)


def _terms(case: Case) -> TermWeights:
    if _has_hierarchy(case):
        return HIERARCHY_TERMS
    classes = case.schema.outputs if case.schema.is_classification else None
    return tree_terms(classes, case.leaves == "linear", 2**case.depth)


def _weak_term(case: Case) -> float:
    return 0.1 if _terms(case).information_gain else 0.0


_DEFAULTS = (
    *soft.DEFAULTS,
    always(
        leaves="linear",
        information_gain=lambda c: _terms(c).information_gain,
        path_loss=lambda c: _terms(c).path_loss,
    ),
    when(lambda c: not c.schema.is_classification, path_loss=1),
    # Sharper gates cost a little accuracy, and bring one path close to the mixture.
    when(
        lambda c: c.schema.is_classification and not raw(c) and _terms(c).information_gain,
        final_temperature=0.2,
    ),
    when(lambda c: raw_constant(c) and _terms(c).information_gain, path_loss=1),
    # On raw inputs, no features can adapt to the gates. Pure linear leaves would never see the
    # classes that they must tell apart, and their mixture is much stronger than any one of them.
    when(raw_linear, path_loss=0.05),
    when(lambda c: raw_linear(c) and c.schema.is_classification, information_gain=0),
    # With constant leaves on pixels, only the gates tell classes apart, and hard gates stop
    # learning. So the leaves grow fast, the temperature slows the gates, and the terms are weak.
    when(
        lambda c: raw_constant(c) and classifies_images(c) and not c.soften,
        learning_rate=0.03,
        temperature=lambda c: max(1.0, math.sqrt(c.schema.input_size) / 3.5),
        information_gain=_weak_term,
        path_loss=_weak_term,
    ),
    when(_gets_hierarchy, hierarchy="induced"),
    when(_has_hierarchy, depth=None, **HIERARCHY_TERMS._asdict()),
)


def _trainer(job: Job) -> Trainer:
    from keras_softtree.layers import SoftTree
    from keras_softtree.trainers.gradient import GradientTrainer
    from keras_softtree.trainers.preprocessing import fit_preprocessing

    settings, preprocessing = job.settings, fit_preprocessing(job, "scaled")
    start = _softened_cart(job, preprocessing()) if settings.soften else None

    def head(features: Any) -> Any:
        if start is None:
            return soft.make_layer(SoftTree, job, features.shape[-1])(features)
        shape = {"depth": start.depth, "leaf_nodes": start.shape.leaf_nodes}
        tree = soft.make_layer(SoftTree, job, features.shape[-1], leaf_bias=True, **shape)
        outputs = tree(features)
        tree.gates.set_weights([w * settings.temperature for w in start.gates.get_weights()])
        tree.leaves.set_weights(start.leaves.get_weights())
        return outputs

    is_complete = start is None and not _has_hierarchy(settings)
    shared_steps = job.recipe.shared_steps and raw_linear(settings) and is_complete
    return GradientTrainer(job, preprocessing, head, shared_steps=shared_steps)


def _softened_cart(job: Job, preprocessing: Any) -> Any:
    """Grow CART on the features and the targets that the soft tree will see, and soften it."""
    import numpy as np

    from keras_softtree.conversion import soften
    from keras_softtree.trainers.classic import feature_matrix, fit_estimator
    from keras_softtree.trainers.targets import TargetScaling

    x, targets = feature_matrix(job, preprocessing), job.data.train.targets
    y = np.asarray(TargetScaling.of(job.data).standardise(targets))
    return soften(
        fit_estimator(cart.estimator(job), job, x, y),
        x,
        linear_leaves=job.settings.leaves == "linear",
        stop_purity=job.settings.stop_purity,
        memory_limit_gb=job.settings.memory_limit_gb,
    )


_SOFTENED = Need(lambda c: c.soften, "applies to a soft tree only with `soften=True`")
_NOT_SOFTENED = Need(lambda c: not c.soften, "does not apply with `soften=True`")

HEAD = Head(
    options=(
        *soft.OPTIONS,
        *("information_gain", "leaf_balance", "hierarchy", "hierarchy_loss"),
        *("soften", *cart.GROWTH_OPTIONS),
    ),
    needs={
        **dict.fromkeys(("backbone", "hierarchy"), _NOT_SOFTENED),
        "depth": Need(
            lambda c: c.given.get("hierarchy", "none") == "none",
            "does not apply with a `hierarchy`",
        ),
        "hierarchy_loss": Need(_has_hierarchy, "applies only with a `hierarchy`"),
        **dict.fromkeys(cart.GROWTH_OPTIONS, _SOFTENED),
    },
    defaults=_DEFAULTS,
    search_axes=("depth", "z_dim", "keep_probability"),
    trainer=_trainer,
)

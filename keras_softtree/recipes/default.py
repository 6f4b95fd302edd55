"""The default recipe. Its choices follow from the shape of the data, never from its name."""

import math
from typing import Any

from keras_softtree.defaults import MEMORY_LIMIT_GB
from keras_softtree.recipes.recipe import Recipe
from keras_softtree.recipes.rules import Case, always, classifies_images, raw, when
from keras_softtree.runtime import cpu_gains_from_bfloat16
from keras_softtree.settings import BACKBONES, Resolved


def epochs_for(steps: int, case: Case) -> int:
    """The whole epochs that reach this many steps."""
    return math.ceil(steps / math.ceil(case.rows / case.batch_size))


def _fast(case: Case) -> bool:
    return bool(case.backbone == "fast")


DEFAULTS = (
    always(
        task=lambda c: c.schema.task,
        validation_fraction=lambda c: 0.0 if c.has_validation else min(0.1, 5000 / c.total_rows),
        seed=0,
        memory_limit_gb=MEMORY_LIMIT_GB,
        replicas=lambda c: c.devices,
        z_dim=100,
        distillation=1.0,
        batch_size=lambda c: 32 if c.rows < 5000 else 64 if c.rows < 20000 else 128,
        epochs=lambda c: max(28, min(300, epochs_for(2000, c))),
        learning_rate=5e-3,
        weight_decay=0.02,
    ),
    when(lambda c: c.schema.is_image, backbone="fast"),
    when(classifies_images, weight_decay=0.15),
    # Small images leave too few features to drop so many.
    when(
        lambda c: c.backbone == "conv" and c.schema.is_classification,
        dropout=lambda c: 0.4 if math.prod(c.schema.input_shape[:2]) >= 256 else 0.2,
    ),
    when(
        _fast,
        z_dim=0,
        batch_size=lambda c: 64 if c.rows < 5000 else 128 if c.rows < 20000 else 256,
        epochs=lambda c: max(18, min(60, epochs_for(1500, c))),
        # Muon's steps do not shrink with the gradient, so a long run needs smaller ones.
        learning_rate=lambda c: 0.01 * min(1, math.sqrt(epochs_for(1000, c) / c.epochs)),
        mixed_precision=lambda c: (
            c.replicas == 1 and c.schema.input_size >= 256 and cpu_gains_from_bfloat16()
        ),
    ),
    # Exact places may well matter to a value, or in a grid that is no picture, such as a board.
    when(
        lambda c: _fast(c) and classifies_images(c) and c.schema.input_shape[2] in (1, 3),
        shift=lambda c: min(64, round(min(c.schema.input_shape[:2]) / 16)),
        flip=lambda c: c.is_mirror_symmetric,
        cutout=lambda c: min(c.schema.input_shape[:2]) // 4,
    ),
    when(
        lambda c: c.backbone not in BACKBONES,
        pretrained=lambda c: c.given.get("fine_tune") or c.backbone_is_trained,
        learning_rate=1e-3,  # It may have been trained, though we cannot tell.
    ),
    when(
        lambda c: c.pretrained,
        z_dim=0,
        weight_decay=1.0,
        dropout=0.25,
        learning_rate=3e-3,
        batch_size=lambda c: 64 if c.rows < 5000 else 256,
        epochs=lambda c: max(5, min(100, epochs_for(1000, c))),
    ),
    when(
        lambda c: c.fine_tune,
        learning_rate=1e-4,
        batch_size=32,
        epochs=lambda c: max(2, min(8, epochs_for(400, c))),
        patience=lambda c: c.epochs,
        flip=lambda c: c.schema.is_classification and c.is_mirror_symmetric,
    ),
    # Adam moves every weight by about the rate, so a logit moves more with more inputs.
    when(raw, learning_rate=lambda c: min(0.05, 0.11 / math.sqrt(c.schema.input_size))),
    when(lambda c: raw(c) and c.rows >= 20000, batch_size=256),
    when(lambda c: raw(c) and classifies_images(c), dropout=0.25),
    when(
        lambda c: c.schema.is_table,
        # Without validation rows, the user wants every row trained on.
        test_fraction=lambda c: (
            min(0.2, 20_000 / c.all_rows)
            if c.all_rows >= 50 and c.given.get("validation_fraction") != 0
            else 0.0
        ),
        last_rows=lambda c: c.is_ordered and c.test_fraction > 0,
    ),
    when(
        lambda c: (
            c.schema.is_table and c.has_rare_class and (c.validation_fraction or c.has_validation)
        ),
        threshold="auto",
    ),
    # Tables are small, and overfit.
    when(
        lambda c: c.schema.is_table,
        batch_size=lambda c: min(256, max(16, 2 ** round(math.log2(c.rows / 12)))),
        epochs=lambda c: max(10, min(100, epochs_for(4000, c))),
        patience=lambda c: math.ceil(c.epochs / 2),
        learning_rate=lambda c: min(0.03, 0.1 / math.sqrt(c.schema.input_size)),
    ),
)
"""For every head and recipe. The head's own rules come next, and then the recipe's overrides."""


def _schedule(settings: Resolved, schema: Any, steps_per_epoch: int) -> Any:
    from keras.optimizers.schedules import CosineDecay, PolynomialDecay

    rate, steps = settings.learning_rate, settings.epochs * steps_per_epoch
    if _fast(settings):  # Muon's steps are bounded, so it needs no warm-up.
        return PolynomialDecay(rate, steps, 0.0)
    warmup = max(1, steps // 20)
    return CosineDecay(
        rate / warmup, max(1, steps - warmup), warmup_target=rate, warmup_steps=warmup
    )


def _optimizer(settings: Resolved, learning_rate: Any, undecayed: list[Any]) -> Any:
    from keras.optimizers import AdamW

    from keras_softtree.recipes.muon import ConvolutionMuon

    kind, beta_2 = (ConvolutionMuon, 0.99) if _fast(settings) else (AdamW, 0.999)
    optimizer = kind(
        learning_rate, beta_2=beta_2, weight_decay=settings.weight_decay, name="optimizer"
    )
    optimizer.exclude_from_weight_decay(undecayed)
    return optimizer


def _image_scaling(settings: Resolved, schema: Any, mean: Any, variance: Any) -> tuple[Any, Any]:
    if raw(settings):
        return mean, (variance.mean() + mean.var()) ** 0.5
    # Convolutions need the same scaling at every position.
    return mean.mean(axis=(0, 1)), (variance.mean(axis=(0, 1)) + mean.var(axis=(0, 1))) ** 0.5


DEFAULT = Recipe(
    overrides=(),
    schedule=_schedule,
    optimizer=_optimizer,
    decays_in_loss=False,
    image_scaling=_image_scaling,
    batch_norm=True,
    leaf_bias=True,
    shared_steps=True,
)

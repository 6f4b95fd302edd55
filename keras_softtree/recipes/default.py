"""The default recipe. Its choices follow from the shape of the data, never from its name."""

import math
from typing import Any

from keras_softtree.defaults import MEMORY_LIMIT_GB
from keras_softtree.recipes.recipe import Recipe
from keras_softtree.recipes.rules import Case, always, classifies_images, raw, when
from keras_softtree.settings import BACKBONES, Resolved


def epochs_for(steps: int, case: Case) -> int:
    """The whole epochs that reach this many steps."""
    return math.ceil(steps / math.ceil(case.rows / case.batch_size))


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
    when(lambda c: c.schema.is_image, backbone="conv"),
    when(classifies_images, weight_decay=0.15),
    # Small images leave too few features to drop so many.
    when(
        lambda c: c.backbone == "conv" and c.schema.is_classification,
        dropout=lambda c: 0.4 if math.prod(c.schema.input_shape[:2]) >= 256 else 0.2,
    ),
    # The user's own backbone may be pretrained.
    when(lambda c: c.backbone not in BACKBONES, learning_rate=1e-3),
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
    from keras.optimizers.schedules import CosineDecay

    rate, steps = settings.learning_rate, settings.epochs * steps_per_epoch
    warmup = max(1, steps // 20)
    return CosineDecay(
        rate / warmup, max(1, steps - warmup), warmup_target=rate, warmup_steps=warmup
    )


def _optimizer(settings: Resolved, learning_rate: Any, undecayed: list[Any]) -> Any:
    from keras.optimizers import AdamW

    optimizer = AdamW(learning_rate, weight_decay=settings.weight_decay, name="optimizer")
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

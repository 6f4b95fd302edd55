"""The two recipes. Each fills in open settings from the shape of the data, never its name."""

import math
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from keras_softtree.data import Dataset, Schema
from keras_softtree.errors import InputError
from keras_softtree.readable.wrapper import FOREST_WEIGHTS, Weights, tree_weights
from keras_softtree.training.settings import AUTO, BACKBONES, Settings

_MAX_VALIDATION_ROWS = 5000
_FEWEST_STEPS = 2000
_TABLE_STEPS = 4000


def resolve(settings: Settings, dataset: Dataset, replicas: int) -> Settings:
    """Return settings with nothing left open, but what a classic head leaves to its library."""
    schema, total = dataset.schema, len(dataset.train)
    images = len(schema.input_shape) == 3
    uses_all = settings.recipe == "paper" and _paper_row(schema) == "many classes"
    share = 0.0 if uses_all or dataset.validation else min(0.1, _MAX_VALIDATION_ROWS / total)
    settings = _fill(
        with_head_defaults(settings, schema),
        backbone="conv" if images and not (settings.classic or settings.soften) else "none",
        validation_fraction=share,
        replicas=1 if settings.classic else replicas,
    )
    _check_fit(settings, schema)
    if settings.classic:
        return replace(settings, patience=0)

    rows = max(1, total - validation_rows(settings, total))
    if settings.recipe == "paper":
        settings = _paper(settings, schema, rows)
    else:
        settings = _constants_on_pixels(_tables(settings, schema, rows), schema)
        settings = _default(settings, schema, rows)
    if settings.head == "mlp":
        settings = replace(settings, information_gain=0, path_loss=0, leaf_balance=0)
    if settings.head != "forest":
        settings = replace(settings, tree_loss=0)
    # Every batch is full and splits evenly: an uneven one is weighted wrongly across replicas.
    batch_size = math.ceil(min(settings.batch_size, rows) / replicas) * replicas
    return _fill(
        replace(settings, batch_size=batch_size),
        patience=0,
        tree_loss=0,
        num_trees=1,
        feature_fraction=1,
        row_fraction=1,
    )


def with_head_defaults(settings: Settings, schema: Schema) -> Settings:
    """Fill in the task, and the size and leaves that the head has by default."""
    settings = _fill(settings, task="classification" if schema.class_names else "regression")
    if settings.head in ("random-forest", "xgboost"):
        return settings
    if settings.head != "forest":
        return _fill(settings, depth=5, leaves="linear")
    deeper = schema.outputs > 8  # Each class needs several leaves in each tree.
    return _fill(settings, depth=5 + deeper, leaves="constant", num_trees=32 if deeper else 64)


def as_chosen_before(settings: Settings, stored: dict[str, Any]) -> Settings:
    """Fill in open settings from a run's record, since the recipe may have changed since."""
    left_open = ("backbone", "teacher", "target", "image_size", "replicas")
    return _fill(settings, **{k: v for k, v in stored.items() if k not in left_open})


def _check_fit(settings: Settings, schema: Schema) -> None:
    if (settings.shift or settings.flip) and len(schema.input_shape) != 3:
        raise InputError(
            f"Only images can be shifted or flipped. The rows have shape {schema.input_shape}."
        )
    if settings.regression != (schema.class_names is None):
        raise InputError(f"The task is {settings.task}, but the data was loaded for the other.")
    if settings.label_smoothing and settings.regression:
        raise InputError("Label smoothing is for classification, not regression.")
    if settings.soften and settings.head != "tree":
        raise InputError(f"Softening starts a soft tree from CART, not the head '{settings.head}'.")
    if settings.backbone != "none" and (schema.columns or settings.classic or settings.soften):
        what = "A table" if schema.columns else "A classic or softened tree"
        raise InputError(f"{what} takes no backbone. Leave it out, or choose 'none'.")
    if settings.classic and (settings.replicas > 1 or settings.teacher is not None):
        raise InputError(f"The head '{settings.head}' grows on one device, and has no teacher.")


def validation_rows(settings: Settings, total: int) -> int:
    share = settings.validation_fraction
    return max(1, round(share * total)) if share else 0


def _fill(settings: Settings, **choices: Any) -> Settings:
    return replace(settings, **{k: v for k, v in choices.items() if getattr(settings, k) is AUTO})


def _tables(settings: Settings, schema: Schema, rows: int) -> Settings:
    """What the default recipe does differently for a table. Tables are small, and overfit."""
    if schema.columns is None:
        return settings
    batch_size = min(256, max(16, 2 ** round(math.log2(rows / 12))))
    settings = _fill(settings, batch_size=batch_size)
    per_epoch = math.ceil(rows / settings.batch_size)
    settings = _fill(settings, epochs=max(10, min(100, math.ceil(_TABLE_STEPS / per_epoch))))
    settings = _fill(settings, patience=math.ceil(settings.epochs / 2))
    # A number and its bins vary about four times as much as a category.
    variance = sum(2.5 if column.categories is None else 0.6 for column in schema.columns)
    if settings.head != "forest":
        return _fill(settings, learning_rate=min(0.03, 0.1 / math.sqrt(len(schema.columns))))
    settings = _fill(settings, feature_fraction=0.5)
    # Leaves need larger steps than gates, and the temperature slows only the gates.
    temperature = math.sqrt(variance * settings.feature_fraction + 4) / 2
    return _fill(settings, learning_rate=0.1, temperature=temperature)


def _constants_on_pixels(settings: Settings, schema: Schema) -> Settings:
    """What the default recipe does differently for constant leaves that classify raw images."""
    kind = (settings.backbone, settings.head, settings.leaves, len(schema.input_shape))
    if kind != ("none", "tree", "constant", 3) or settings.regression or settings.soften:
        return settings
    # Only the gates tell classes apart here, and hard ones stop learning. So the leaves grow
    # fast, the temperature slows the gates, and the terms that harden them are weak.
    term = 0.1 if 2**settings.depth >= schema.outputs else 0.0
    temperature = max(1.0, math.sqrt(math.prod(schema.input_shape)) / 3.5)
    return _fill(
        settings, learning_rate=0.03, temperature=temperature, information_gain=term, path_loss=term
    )


def _default(settings: Settings, schema: Schema, rows: int) -> Settings:
    raw, linear = settings.backbone == "none", settings.leaves == "linear"
    images, classes = len(schema.input_shape) == 3, not settings.regression
    large_batch = 256 if raw else 128
    settings = _fill(
        settings, batch_size=32 if rows < 5000 else 64 if rows < 20000 else large_batch
    )
    if raw:
        # Adam moves every weight by about the rate, so a logit moves more with more inputs.
        rate = min(0.05, (0.11 if linear else 0.3) / math.sqrt(math.prod(schema.input_shape)))
        dropout = 0.25 if images and linear else 0.0
    elif settings.backbone == "conv":  # Small images leave too few features to drop so many.
        rate, dropout = 5e-3, 0.4 if math.prod(schema.input_shape[:2]) >= 256 else 0.2
    elif settings.backbone in BACKBONES:
        rate, dropout = 5e-3, 0.0
    else:  # The user's own may be pretrained.
        rate, dropout = 1e-3, 0.0
    terms = _terms(settings, schema)
    return _fill(
        settings,
        epochs=max(28, min(300, math.ceil(_FEWEST_STEPS / math.ceil(rows / settings.batch_size)))),
        learning_rate=rate,
        weight_decay=0.15 if images and classes and (linear or not raw) else 0.02,
        dropout=dropout if classes else 0.0,
        keep_probability=1.0,
        label_smoothing=0.0,
        shift=0,
        flip=False,
        # Gates that stay soft for longer give each leaf more rows to learn from.
        temperature=3.0 if raw and linear and images else 1.0,
        # Sharper gates cost a little accuracy, and bring one path close to the mixture.
        final_temperature=0.2 if classes and terms.information_gain and not raw else 1.0,
        **terms._asdict(),
    )


def _terms(settings: Settings, schema: Schema) -> Weights:
    if settings.head == "forest":
        return FOREST_WEIGHTS
    raw, linear = settings.backbone == "none", settings.leaves == "linear"
    terms = tree_weights(None if settings.regression else schema.outputs, linear, 2**settings.depth)
    if raw and linear:
        # On raw inputs no features can adapt to the gates. Pure linear leaves then never see the
        # classes that they must tell apart, and their mixture is much stronger than any one.
        return Weights(terms.information_gain if settings.regression else 0.0, 0.05)
    if settings.regression or (raw and terms.information_gain):
        return terms._replace(path_loss=1.0)
    return terms


def shares_steps(settings: Settings) -> bool:
    """Whether leaves learn from their neighbours' rows. See `sharing.py`."""
    raw_linear = (settings.backbone, settings.head, settings.leaves) == ("none", "tree", "linear")
    return raw_linear and settings.recipe == "default" and not settings.soften


def _paper_row(schema: Schema) -> str:
    """Which of the paper's set-ups the data resembles: MNIST's, CIFAR-10's or Imagenet32's."""
    if len(schema.input_shape) != 3 or schema.input_shape[2] == 1:
        return "grey"
    return "many classes" if schema.outputs > 100 else "colour"


def _paper(settings: Settings, schema: Schema, rows: int) -> Settings:
    row = _paper_row(schema)
    settings = _fill(settings, batch_size=256 if row == "grey" else 128)
    steps_per_epoch = math.ceil(rows / settings.batch_size)
    return _fill(
        settings,
        epochs={"grey": 100, "colour": math.ceil(64000 / steps_per_epoch), "many classes": 40}[row],
        learning_rate=0.1 if row == "colour" else 0.01,
        weight_decay=1e-4 if row == "colour" else 0.0,
        dropout=0.0,
        keep_probability=0.5,
        label_smoothing=0.0,
        shift=0 if row == "grey" else 4,
        flip=row != "grey",
        temperature=1.0,
        final_temperature=1.0,
        information_gain=0.0,
        path_loss=0.0,
    )


def learning_rate(settings: Settings, schema: Schema, steps_per_epoch: int) -> Any:
    """The rate as a function of the step."""
    schedules, rate = keras.optimizers.schedules, settings.learning_rate
    if settings.recipe == "default":
        steps = settings.epochs * steps_per_epoch
        warmup = max(1, steps // 20)
        return schedules.CosineDecay(
            rate / warmup, max(1, steps - warmup), warmup_target=rate, warmup_steps=warmup
        )
    row = _paper_row(schema)
    if row == "colour":  # A boundary is the last step at the old rate, and steps count from 0.
        return schedules.PiecewiseConstantDecay([31999, 47999], [rate, rate / 10, rate / 100])
    factor = 1.0 if row == "grey" else 0.2
    return schedules.ExponentialDecay(rate, 10 * steps_per_epoch, factor, staircase=True)


def optimizer(settings: Settings, schedule: Any, model: keras.Model) -> keras.Optimizer:
    if settings.recipe == "paper":
        return keras.optimizers.SGD(schedule, momentum=0.9)
    adamw = keras.optimizers.AdamW(schedule, weight_decay=settings.weight_decay)
    adamw.exclude_from_weight_decay([w for w in model.trainable_weights if not _decays(w)])
    return adamw


def decay_penalty(settings: Settings, model: keras.Model) -> Any:
    """The paper's weight decay, as a loss. `SGD(weight_decay=)` would bypass the momentum."""
    if settings.recipe != "paper" or not settings.weight_decay:
        return 0.0
    penalty = keras.regularizers.L2(settings.weight_decay / 2)
    return sum(penalty(weight) for weight in model.trainable_weights if _decays(weight))


def _decays(weight: keras.Variable) -> bool:
    return len(weight.shape) > 1 and weight.name != "bias"


def input_scaling(
    settings: Settings, schema: Schema, mean: np.ndarray, variance: np.ndarray
) -> keras.Layer:
    """The model's first layer, given the training mean and variance of each input value."""
    images = len(schema.input_shape) == 3
    if images and settings.recipe == "paper":
        spread = np.asarray(schema.white or 1.0)
        mean = np.zeros(()) if _paper_row(schema) == "grey" else mean
    elif images and settings.backbone == "none":
        spread = np.sqrt(variance.mean() + mean.var())
    elif images:  # Convolutions need the same scaling at every position.
        spread = np.sqrt(variance.mean(axis=(0, 1)) + mean.var(axis=(0, 1)))
        mean = mean.mean(axis=(0, 1))
    else:
        spread = np.sqrt(variance)
    scale = 1 / np.where(spread > 0, spread, 1.0)
    return keras.layers.Rescaling(
        scale.tolist(), (-mean * scale).tolist(), name="scaling", dtype="float32"
    )

"""The two recipes. Each fills in open settings from the shape of the data, never its name."""

import math
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from keras_softtree.data import Dataset, Schema
from keras_softtree.errors import InputError
from keras_softtree.readable.wrapper import default_weights
from keras_softtree.training.settings import AUTO, BACKBONES, Settings

_MAX_VALIDATION_ROWS = 5000
_FEWEST_STEPS = 2000


def resolve(settings: Settings, dataset: Dataset, replicas: int) -> Settings:
    """Return settings with nothing left open."""
    schema, total = dataset.schema, len(dataset.train)
    images = len(schema.input_shape) == 3
    if (settings.shift or settings.flip) and not images:
        raise InputError(
            f"Only images can be shifted or flipped. The rows have shape {schema.input_shape}."
        )
    if settings.label_smoothing and settings.regression:
        raise InputError("Label smoothing is for classification, not regression.")
    uses_all = settings.recipe == "paper" and _paper_row(schema) == "many classes"
    share = 0.0 if uses_all or dataset.validation else min(0.1, _MAX_VALIDATION_ROWS / total)
    settings = _fill(
        settings,
        backbone="conv" if images else "none",
        validation_fraction=share,
        replicas=replicas,
    )

    rows = max(1, total - validation_rows(settings, total))
    recipe = _paper if settings.recipe == "paper" else _default
    settings = recipe(settings, schema, rows)
    if settings.head != "tree":
        settings = replace(settings, information_gain=0, path_loss=0, leaf_balance=0)
    # Every batch is full and splits evenly: an uneven one is weighted wrongly across replicas.
    batch_size = math.ceil(min(settings.batch_size, rows) / replicas) * replicas
    return replace(settings, batch_size=batch_size)


def validation_rows(settings: Settings, total: int) -> int:
    share = settings.validation_fraction
    return max(1, round(share * total)) if share else 0


def _fill(settings: Settings, **choices: Any) -> Settings:
    return replace(settings, **{k: v for k, v in choices.items() if getattr(settings, k) is AUTO})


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
    gain, path_loss = default_weights(
        schema.outputs if classes else None, linear, 2**settings.depth
    )
    if raw and linear:
        # On raw inputs no features can adapt to the gates. Pure linear leaves then never see the
        # classes that they must tell apart, and their mixture is much stronger than any one.
        gain, path_loss = 0.0 if classes else gain, 0.05
    elif not classes or (raw and gain):
        path_loss = 1.0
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
        final_temperature=0.2 if classes and gain and not raw else 1.0,
        information_gain=gain,
        path_loss=path_loss,
    )


def shares_steps(settings: Settings) -> bool:
    """Whether leaves learn from their neighbours' rows. See `sharing.py`."""
    raw_linear = (settings.backbone, settings.head, settings.leaves) == ("none", "tree", "linear")
    return raw_linear and settings.recipe == "default"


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

"""The targets as training sees them, and the loss that compares them with the outputs."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_softtree.data import Dataset
from keras_softtree.errors import InputError, one_line
from keras_softtree.scoring.metrics import pinball
from keras_softtree.trainers.trainer import Job


class TargetScaling(NamedTuple):
    """Regression trains on standardised targets. For classes, this changes nothing."""

    mean: np.ndarray
    spread: np.ndarray
    active: bool
    origin: tuple[float, ...] | None = None
    """The schema's. The mean, and a head's outputs, are counted from it."""
    is_exponential: bool = False
    """Whether the head ends in `exp`, for counts. They are only divided, by their mean."""

    @classmethod
    def of(cls, data: Dataset, loss: str | None = None) -> "TargetScaling":
        if data.schema.is_classification:
            ones = np.ones(data.schema.outputs, np.float32)
            return cls(0 * ones, ones, False)
        values = data.train.targets.astype(np.float64) - (data.schema.origin or 0)
        if loss == "poisson":
            _check_counts(data)
            # Rare counts are left as they are: their few events should make for cautious leaves.
            means = np.maximum(values.mean(axis=0), min(values.max(), 1)).astype(np.float32)
            return cls(0 * means, means, True, is_exponential=True)
        spread = np.where(values.std(axis=0) > 0, values.std(axis=0), 1)
        return cls(
            values.mean(axis=0).astype(np.float32),
            spread.astype(np.float32),
            True,
            data.schema.origin,
        )

    def standardise(self, values: Any) -> Any:
        if self.origin:
            values = keras.ops.cast(values - np.array(self.origin), "float32")
        return (values - self.mean) / self.spread if self.active else values

    def restore(self, values: Any) -> Any:
        return values * self.spread + self.mean

    @property
    def of_scores(self) -> tuple[np.ndarray, np.ndarray]:
        """The factor and the offset that do what `restore` does, before the head's activation."""
        if self.is_exponential:
            return np.ones_like(self.spread), np.log(self.spread)
        return self.spread, self.mean

    def fold_into(self, model: keras.Model) -> keras.Model:
        """Change the last layer's weights, so that the model answers in the targets' own units."""
        if self.active:
            part = getattr(model.layers[-1], "leaves", model.layers[-1])
            factor, offset = self.of_scores
            offsets = part.bias if hasattr(part, "bias") else part.kernel
            if offsets is not part.kernel:
                kernel = part.kernel.numpy()
                part.kernel.assign(kernel * (factor[:, None] if kernel.ndim == 3 else factor))
            offsets.assign(offsets.numpy() * factor + offset)
        return model


def _check_counts(data: Dataset) -> None:
    lowest = min(split.targets.min() for split in (data.train, data.validation) if split)
    if lowest < 0 or not data.train.targets.any(axis=0).all():
        found = f"one is {lowest:g}" if lowest < 0 else "all are zero"
        raise InputError(f"The Poisson loss needs targets of zero or more, and {found}.")
    if data.schema.origin:
        raise InputError("These targets are large and differ little. Use the squared loss.")


class TrainingLoss:
    """Cross-entropy, the squared error, the `loss` of the settings, or the user's own.

    Attributes:
        is_usual: Whether it is one of the first two.
        compiled: The loss to compile. It takes the targets that `encode` returns.
    """

    def __init__(self, job: Job, scaling: TargetScaling) -> None:
        self._schema, self._scaling = job.data.schema, scaling
        self._smoothing, self._sparse = job.settings.label_smoothing, False
        classes = self._schema.is_classification
        self.compiled: Any = "categorical_crossentropy" if classes else "mean_squared_error"
        self.is_usual = job.loss is None and job.settings.loss in (None, "squared")
        if job.loss is None and not self.is_usual:
            level = job.settings.quantile
            self._own = _poisson_deviance if level is None else partial(_pinball_loss, level)
            self.compiled = self._in_own_units(
                self._baseline(job.data.train.sample(20_000).targets)
            )
        if job.loss is None:
            return
        try:
            self._own = self.compiled = keras.losses.get(job.loss)
            if getattr(self._own, "reduction", "sum") in (None, "none"):
                raise ValueError("it must reduce a batch to one number.")
            if classes:
                self._sparse = not self._takes_one_hot()
            baseline = self._baseline(targets := job.data.train.sample(20_000).targets)
            if not classes and not np.isfinite(
                self.own_value(targets, targets - 6 * scaling.spread)
            ):
                raise ValueError(
                    "it is undefined for low outputs, and the heads can go negative. "
                    "For counts, use the setting `loss='poisson'`."
                )
        except (ValueError, TypeError, tf.errors.OpError) as error:
            raise InputError(
                f"The loss does not fit this {self._schema.task} task: {one_line(error)}"
            ) from error
        if self._sparse and self._smoothing:
            raise InputError("`label_smoothing` needs a loss that takes one-hot labels.")
        if not classes:
            self.compiled = self._in_own_units(baseline)

    def encode(self, targets: Any) -> Any:
        if not self._schema.is_classification or self._sparse:
            return self._scaling.standardise(targets)
        floor = self._smoothing / self._schema.outputs
        return tf.one_hot(targets, self._schema.outputs, 1 - self._smoothing + floor, floor)

    def own_value(self, targets: np.ndarray, outputs: np.ndarray) -> float:
        """The mean of the user's loss, for outputs in the targets' own units."""
        wanted = self.encode(targets) if self._schema.is_classification else targets
        dtype = tf.float64 if self._scaling.origin else tf.float32
        return float(np.mean(self._by_row(tf.cast(wanted, dtype), tf.cast(outputs, dtype))))

    @property
    def _by_row(self) -> Callable[..., Any]:
        own: Callable[..., Any] = getattr(self._own, "call", self._own)
        return own

    def _baseline(self, targets: np.ndarray) -> float:
        """The loss of a constant answer."""
        width = self._schema.outputs
        answer = (
            self._scaling.mean if self._scaling.active else np.full(width, 1 / width, "float32")
        )
        answer = targets.mean(axis=0) if self._scaling.is_exponential else answer
        answer = answer + np.array(self._scaling.origin or 0)
        return self.own_value(targets, np.tile(answer, (len(targets), 1)))

    def _takes_one_hot(self) -> bool:
        if isinstance(self._own, keras.losses.Loss) and self._own.get_config().get("from_logits"):
            raise ValueError("the model returns probabilities, so use from_logits=False.")
        try:  # With more rows than classes, one-hot labels cannot pass for class numbers.
            self._baseline(np.zeros(self._schema.outputs + 1, np.int32))
        except (ValueError, TypeError, tf.errors.OpError):
            return False
        return True

    def _in_own_units(self, baseline: float) -> Callable[..., Any]:
        """Losses such as Huber's or a relative error mean something only in the targets' own units.

        Dividing by the loss of a constant answer gives it the scale that the other terms expect.
        """
        scale, origin = abs(baseline) if np.isfinite(baseline) else 0, self._scaling.origin

        def restore(values: Any) -> Any:
            values = self._scaling.restore(values)
            return tf.cast(values, tf.float64) + np.array(origin) if origin else values

        def loss(y_true: Any, y_pred: Any) -> Any:
            return tf.cast(
                self._by_row(restore(y_true), restore(y_pred)) / (scale or 1), tf.float32
            )

        return loss


def _poisson_deviance(counts: Any, means: Any) -> Any:
    """Half of it. Unlike Keras's Poisson loss, it is zero for a perfect answer."""
    logs = tf.math.xlogy(counts, counts) - counts * tf.math.log(means + 1e-30)
    return tf.reduce_mean(logs + means - counts, axis=-1)


def _pinball_loss(level: float, targets: Any, outputs: Any) -> Any:
    return tf.reduce_mean(pinball(targets - outputs, level), axis=-1)


def describe_loss(loss: Any) -> str:
    """Text that tells one loss from another, for `run.json`."""
    loss = keras.losses.get(loss)
    name: str = getattr(loss, "__name__", type(loss).__name__)
    return f"{name}({loss.get_config()})" if isinstance(loss, keras.losses.Loss) else name

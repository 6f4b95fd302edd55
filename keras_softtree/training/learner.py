"""A model in training: its optimizer, its step, and the plain model that it has become."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_softtree.data import Dataset, Schema, Split
from keras_softtree.data.dataset import BATCH_ROWS
from keras_softtree.readable import AnnealTemperature, Readable
from keras_softtree.scoring import KerasPredictor, running_score
from keras_softtree.training import building, recipes
from keras_softtree.training.batches import Batches
from keras_softtree.training.classic import softened_cart
from keras_softtree.training.devices import Devices
from keras_softtree.training.settings import Settings
from keras_softtree.training.sharing import SharedSteps

# A shorter run would not win back the time that compiling takes.
_FEWEST_XLA_STEPS = 400


class Learner:
    """Takes the steps itself: `fit` neither runs on several machines nor resumes exactly."""

    def __init__(self, settings: Settings, data: Dataset, devices: Devices) -> None:
        schema, split = data.schema, data.train
        self.settings, self.data, self.schema, self.devices = settings, data, schema, devices
        self.batches = Batches(split, settings)
        self.schedule = recipes.learning_rate(settings, schema, self.batches.steps_per_epoch)
        self._mean, self._spread = _target_scaling(split, schema)

        fitted = building.fit_inputs(settings, schema, split)
        if settings.soften:
            targets = (
                (split.targets - self._mean) / self._spread
                if settings.regression
                else split.targets
            )
            start = softened_cart(
                settings, schema, replace(split, targets=targets), fitted.preprocessing()
            )
            fitted = fitted._replace(start=start)
        build = partial(building.build_model, settings, schema, fitted)
        self._plain = build()
        self._kept = build() if settings.patience else None
        self.source = self._in_own_units(build()) if settings.soften else None
        """A softened tree as it starts."""
        half = "mixed_float16" if devices.has_gpu else "mixed_bfloat16"
        keras.utils.set_random_seed(settings.seed)
        with devices.strategy.scope():
            model = build(
                policy=half if settings.mixed_precision else "float32",
                synchronized=devices.replicas > 1,
            )
            self._trainee = Readable(
                model,
                information_gain=settings.information_gain,
                path_loss=settings.path_loss,
                tree_loss=settings.tree_loss,
                leaf_balance=settings.leaf_balance,
                teacher=building.build_teacher(settings, schema, self._mean, self._spread),
                distillation=settings.distillation,
            )
            self._trainee.compile(
                recipes.optimizer(settings, self.schedule, model),
                "mean_squared_error" if settings.regression else "categorical_crossentropy",
                jit_compile=False,
                auto_scale_loss=False,
            )
            self._optimizer = self._trainee.optimizer
            if model.compute_dtype == "float16":
                self._optimizer = keras.optimizers.LossScaleOptimizer(self._optimizer)
            self._shared = SharedSteps(model.layers[-1]) if recipes.shares_steps(settings) else None
            self._stepped = [
                *model.trainable_weights,
                *([self._shared.variable] if self._shared else []),
            ]
            self._optimizer.build(self._stepped)
        quarter = math.ceil(settings.epochs / 4)
        self._annealing = AnnealTemperature(
            settings.final_temperature, quarter, settings.epochs - quarter
        )
        self._annealing.set_model(model)

    @property
    def variables(self) -> list[keras.Variable]:
        """All that a step reads and changes, random states included."""
        kept = self._kept.weights if self._kept else []
        return [*self._trainee.variables, *self._optimizer.variables, *kept]

    def take_steps(self, first_step: int) -> Iterator[tuple[int, np.ndarray]]:
        """Train block by block. Yields its number of steps, and their summed losses and errors."""
        strategy = self.devices.strategy
        dataset = strategy.distribute_datasets_from_function(
            partial(self.batches.dataset, first_step)
        )

        def step(shards: Any, number: Any) -> Any:
            return self.finish_step(
                strategy.run(lambda x, y: self.replica_step(x[number], y[number]), shards)
            )

        @tf.function(jit_compile=self._gains_from_xla(), autograph=False)
        def compiled_loop(shards: Any, count: Any) -> Any:
            return tf.while_loop(
                lambda done, _: done < count,
                lambda done, totals: (done + 1, totals + step(shards, done)),
                (0, tf.zeros(2, tf.float64)),
                parallel_iterations=1,
            )[1]

        for block, shards in zip(self.batches.blocks(first_step), dataset, strict=False):
            yield len(block), compiled_loop(shards, tf.constant(len(block))).numpy()

    def finish_step(self, figures: Any) -> Any:
        """The part of a step that runs outside the replicas."""
        if self._shared:
            self._shared.hand_down()
        return self.devices.strategy.reduce("SUM", figures, axis=None)

    def end_epoch(self, epoch: int) -> None:
        if self.settings.final_temperature != 1:
            self._annealing.on_epoch_end(epoch)

    def model(self) -> keras.Model:
        """The weights so far, in a float32 model on one device that answers in the data's units."""
        self._plain.set_weights(self._trainee.model.get_weights())
        return self._in_own_units(self._plain)

    def validate(self) -> dict[str, Any]:
        assert self.data.validation is not None
        self.model()  # Brings the predictor's weights up to date.
        brier = bool(self.settings.patience)
        rows = BATCH_ROWS * (4 if self.settings.backbone == "none" else 1)
        return running_score(self._predictor, self.data.validation, brier=brier, batch_rows=rows)

    def keep(self) -> None:
        """Make the weights that were last validated the result, unless later ones are kept."""
        assert self._kept is not None
        self._kept.set_weights(self._plain.get_weights())

    def result(self) -> keras.Model:
        return self._kept or self.model()

    @cached_property
    def _predictor(self) -> KerasPredictor:
        return KerasPredictor(self._plain, self.schema)

    def _in_own_units(self, model: keras.Model) -> keras.Model:
        if self.settings.regression:
            building.unscale_head(model, self._mean, self._spread)
        return model

    def _gains_from_xla(self) -> bool:
        settings = self.settings
        if settings.replicas > 1 or settings.teacher is not None:
            return False
        if self.batches.steps < _FEWEST_XLA_STEPS:
            return False
        # On a CPU, XLA's convolutions and random numbers are several times slower.
        random = settings.dropout > 0 or settings.keep_probability < 1
        return settings.backbone == "none" and (self.devices.has_gpu or not random)

    def replica_step(self, inputs: Any, targets: Any) -> Any:
        settings, trainee = self.settings, self._trainee
        inputs = tf.cast(inputs, tf.float32)
        if settings.regression:
            wanted = (targets - self._mean) / self._spread
        else:
            floor = settings.label_smoothing / self.schema.outputs
            peak = 1 - settings.label_smoothing + floor
            wanted = tf.one_hot(targets, self.schema.outputs, peak, floor)
        with tf.GradientTape() as tape:
            outputs = trainee(inputs, training=True)
            loss = trainee.compute_loss(inputs, wanted, outputs)
            loss += recipes.decay_penalty(settings, trainee) / settings.replicas
            scaled_loss = self._optimizer.scale_loss(loss)
        weights = trainee.trainable_weights
        gradients = tape.gradient(scaled_loss, weights)
        if self._shared:
            gradients.append(self._shared.gradient(weights, gradients))
        if settings.replicas > 1 and self._optimizer is not trainee.optimizer:
            gradients = _overflowing_together(gradients)
        self._optimizer.apply(gradients, self._stepped)

        outputs = tf.cast(outputs, tf.float32)
        if settings.regression:
            errors = tf.square(tf.cast((outputs - wanted) * self._spread, tf.float64))
        else:
            errors = tf.cast(tf.argmax(outputs, 1, tf.int32) != targets, tf.float64)
        return tf.stack([tf.cast(loss, tf.float64), tf.reduce_mean(errors) / settings.replicas])


def _overflowing_together(gradients: list[Any]) -> list[Any]:
    """Make every replica's gradients NaN if any replica's overflow.

    Keras's loss scaling skips a step after looking at one replica's gradients, before they are
    summed. An overflow on another would reach the weights.
    """
    values = [tf.convert_to_tensor(gradient) for gradient in gradients if gradient is not None]
    finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(value)) for value in values])
    spoiler = tf.distribute.get_replica_context().all_reduce("SUM", tf.where(finite, 0.0, np.nan))
    return [None if g is None else tf.convert_to_tensor(g) + spoiler for g in gradients]


def _target_scaling(split: Split, schema: Schema) -> tuple[np.ndarray, np.ndarray]:
    if schema.class_names is not None:
        return np.zeros(schema.outputs, np.float32), np.ones(schema.outputs, np.float32)
    values = split.targets.astype(np.float64)
    spread = np.where(values.std(axis=0) > 0, values.std(axis=0), 1)
    return values.mean(axis=0).astype(np.float32), spread.astype(np.float32)

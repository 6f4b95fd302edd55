"""A model in training: its optimizer, its step, and its weights so far."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_softtree.data.dataset import BATCH_ROWS
from keras_softtree.layers import AnnealTemperature, Readable
from keras_softtree.layers.tensors import Tensor
from keras_softtree.scoring import Answers, running_score
from keras_softtree.scoring.keras_predictor import KerasPredictor
from keras_softtree.trainers import building
from keras_softtree.trainers.batches import Batches
from keras_softtree.trainers.callbacks import sets_learning_rate, watches_batches
from keras_softtree.trainers.sharing import SharedSteps
from keras_softtree.trainers.targets import TargetScaling, TrainingLoss
from keras_softtree.trainers.teacher import Teacher
from keras_softtree.trainers.trainer import Job

# A shorter run would not win back the time that compiling takes.
_FEWEST_XLA_STEPS = 400


class Learner:
    """Takes its own steps, because `fit` cannot run on several machines or resume exactly."""

    def __init__(
        self,
        job: Job,
        preprocessing: Callable[[], keras.Layer],
        head: Callable[[Tensor], Tensor],
        shared_steps: bool,
    ) -> None:
        settings, data, devices = job.settings, job.data, job.devices
        self.job, self.settings, self.devices = job, settings, devices
        self.batches = Batches(data.train, settings, single_steps=watches_batches(job.callbacks))
        self.scaling = TargetScaling.of(data, settings.loss)
        self._loss = TrainingLoss(job, self.scaling)
        self._schedule = (
            None
            if sets_learning_rate(job.callbacks)
            else job.recipe.schedule(settings, data.schema, self.batches.steps_per_epoch)
        )

        build = partial(building.build_model, job, preprocessing, head)
        self._plain = build()
        self._kept = build() if settings.patience else None
        self.start = self.scaling.fold_into(build()) if settings.soften else None
        half = "mixed_float16" if devices.has_gpu else "mixed_bfloat16"
        keras.utils.set_random_seed(settings.seed)
        with devices.strategy.scope():
            model = build(
                policy=half if settings.mixed_precision else "float32",
                synchronized=devices.replicas > 1,
            )
            self.teacher = None if settings.teacher is None else Teacher(job, self.scaling)
            self.readable = Readable(
                model,
                information_gain=settings.information_gain,
                path_loss=settings.path_loss,
                tree_loss=settings.tree_loss,
                hierarchy_loss=settings.hierarchy_loss,
                leaf_balance=settings.leaf_balance,
                teacher=self.teacher and self.teacher.model,
                distillation=settings.distillation,
            )
            undecayed = [weight for weight in model.trainable_weights if not _decays(weight)]
            self.readable.compile(
                job.recipe.optimizer(settings, self._schedule or settings.learning_rate, undecayed),
                self._loss.compiled,
                jit_compile=False,
                auto_scale_loss=False,
            )
            self._optimizer = self.readable.optimizer
            if model.compute_dtype == "float16":
                self._optimizer = keras.optimizers.LossScaleOptimizer(
                    self._optimizer, name="scaler"
                )
            self._shared = SharedSteps(model.layers[-1]) if shared_steps else None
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
        return [*self.readable.variables, *self._optimizer.variables, *kept]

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

        traced = None  # Traced by hand, or TensorFlow warns that many fits in a row are retracing.
        for block, shards in zip(self.batches.blocks(first_step), dataset, strict=False):
            count = tf.constant(len(block))
            traced = traced or compiled_loop.get_concrete_function(shards, count)
            yield len(block), traced(shards, count).numpy()

    def finish_step(self, figures: Any) -> Any:
        """The part of a step that runs outside the replicas."""
        if self._shared:
            self._shared.apply_to_leaves()
        return self.devices.strategy.reduce("SUM", figures, axis=None)

    def end_epoch(self, epoch: int) -> None:
        if self.settings.final_temperature != 1:
            self._annealing.on_epoch_end(epoch)

    def model(self) -> keras.Model:
        """The weights so far, in a float32 model on one device that answers in the data's units."""
        self._plain.set_weights(self.readable.model.get_weights())
        return self.scaling.fold_into(self._plain)

    def learning_rate(self, step: int) -> float:
        rate = self._schedule(step) if self._schedule else self.readable.optimizer.learning_rate
        return float(tf.convert_to_tensor(rate))

    def validate(self) -> dict[str, Any]:
        split, own_loss = self.job.data.validation, not self._loss.is_usual
        assert split is not None
        self.model()  # Brings the predictor's weights up to date.
        answers: list[Answers] = []
        figures = running_score(
            self._predictor,
            split,
            brier=bool(self.settings.patience),
            batch_rows=4 * BATCH_ROWS if self.settings.backbone == "none" else None,
            on_batch=answers.append if own_loss else None,
        )
        if own_loss:
            outputs = np.concatenate([batch.outputs for batch in answers])
            figures["loss"] = self._loss.own_value(split.targets, outputs)
        return figures

    def keep(self) -> None:
        """Make the weights that were last validated the result, unless later ones are kept."""
        assert self._kept is not None
        self._kept.set_weights(self._plain.get_weights())

    def result(self) -> keras.Model:
        return self._kept or self.model()

    @cached_property
    def _predictor(self) -> KerasPredictor:
        return KerasPredictor(self._plain, self.job.data.schema)

    def _gains_from_xla(self) -> bool:
        settings = self.settings
        if settings.replicas > 1 or settings.teacher is not None or not self.job.may_use_xla:
            return False
        # A user's loss may have ops that XLA lacks.
        if self.batches.steps < _FEWEST_XLA_STEPS or self.job.loss is not None:
            return False
        # On a CPU, XLA's convolutions and random numbers are several times slower.
        random = settings.dropout > 0 or settings.keep_probability < 1
        return settings.backbone == "none" and (self.devices.has_gpu or not random)

    def replica_step(self, inputs: Any, targets: Any) -> Any:
        settings, readable = self.settings, self.readable
        inputs, wanted = tf.cast(inputs, tf.float32), self._loss.encode(targets)
        with tf.GradientTape() as tape:
            outputs = readable(inputs, training=True)
            loss = readable.compute_loss(inputs, wanted, outputs)
            if self.job.recipe.decays_in_loss and settings.weight_decay:
                loss += decay_penalty(readable, settings.weight_decay) / settings.replicas
            scaled_loss = self._optimizer.scale_loss(loss)
        weights = readable.trainable_weights
        gradients = tape.gradient(scaled_loss, weights)
        if self._shared:
            gradients.append(self._shared.gradient(weights, gradients))
        if settings.replicas > 1 and self._optimizer is not readable.optimizer:
            gradients = _overflowing_together(gradients)
        self._optimizer.apply(gradients, self._stepped)

        outputs = tf.cast(outputs, tf.float32)
        if self.job.data.schema.is_classification:
            errors = tf.cast(tf.argmax(outputs, 1, tf.int32) != targets, tf.float64)
        else:
            errors = tf.square(tf.cast((outputs - wanted) * self.scaling.spread, tf.float64))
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


def decay_penalty(model: keras.Layer, weight_decay: float) -> Any:
    penalty = keras.regularizers.L2(weight_decay / 2)
    return sum(penalty(weight) for weight in model.trainable_weights if _decays(weight))


def _decays(weight: keras.Variable) -> bool:
    return len(weight.shape) > 1 and weight.name != "bias"

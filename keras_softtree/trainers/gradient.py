"""Training by gradient descent: the loop over epochs, with its callbacks and checkpoints."""

import math
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from keras_softtree.errors import DivergedError, InputError
from keras_softtree.layers.tensors import Tensor
from keras_softtree.progress import note, progress_bar
from keras_softtree.runs import run
from keras_softtree.trainers import checkpoint, stopping
from keras_softtree.trainers.callbacks import callback_list, check_callbacks, keras_logs
from keras_softtree.trainers.checkpoint import Position
from keras_softtree.trainers.history import write_history
from keras_softtree.trainers.learner import Learner
from keras_softtree.trainers.trainer import Job, TrainingResult

CHECKPOINT_SECONDS = 120


class GradientTrainer:
    """Trains `preprocessing`, the backbone of the settings, and `head`, as one model.

    Args:
        job: What to train.
        preprocessing: Makes the model's first layer.
        head: Maps the backbone's features to the outputs, with new layers on each call.
        shared_steps: See `sharing.py`.
    """

    def __init__(
        self,
        job: Job,
        preprocessing: Callable[[], keras.Layer],
        head: Callable[[Tensor], Tensor],
        shared_steps: bool = False,
    ) -> None:
        check_callbacks(job)
        self.job, self.position = job, Position()
        self.learner = learner = Learner(job, preprocessing, head, shared_steps)
        self._per_epoch = learner.batches.steps_per_epoch
        self._callbacks = callback_list(
            job,
            learner.readable.model,
            learner.readable.optimizer,
            learner.scaling,
            self._per_epoch,
        )

    def restore(self, path: Path) -> int:
        self.position = checkpoint.restore(path, self.learner.variables)
        return self.position.step

    def plan(self) -> str:
        settings, step = self.job.settings, self.position.step
        return (
            f"Training {self.learner.readable.model.count_params():,} weights for "
            f"{'up to ' if settings.patience else ''}{settings.epochs} epochs in batches of "
            f"{settings.batch_size}"
            f"{f' on {settings.replicas} replicas' if settings.replicas > 1 else ''}"
            f"{f', from step {step:,}' if step else ''}."
        )

    def blank_model(self) -> keras.Model:
        return self.learner.model()

    def train(self, folder: Path | None = None, tensorboard: bool = False) -> TrainingResult:
        learner, position, callbacks = self.learner, self.position, self._callbacks
        steps, blocks = learner.batches.steps, learner.take_steps(position.step)
        began = saved = time.monotonic()
        earlier_seconds, pace_from, in_epoch = position.seconds, None, False
        stopped = self._out_of_patience()

        callbacks.on_train_begin()
        with progress_bar("Training", steps, position.step) as advance:
            while position.step < steps and not stopped:
                epoch = position.step // self._per_epoch
                if not in_epoch:
                    callbacks.on_epoch_begin(epoch)
                if self._dismisses_teacher():
                    blocks = learner.take_steps(position.step)  # Traced again, without it.
                advance(self._take_block(blocks))
                pace_from = pace_from or (time.monotonic(), position.step - 1)  # After the tracing.

                in_epoch = position.step % self._per_epoch > 0 and not self._asked_to_stop
                if in_epoch and time.monotonic() - saved < CHECKPOINT_SECONDS:
                    continue
                for variable in learner.variables:
                    _check_finite(variable.numpy(), f"weights ({variable.path})", position.step)
                position.seconds = earlier_seconds + time.monotonic() - began
                if not in_epoch:
                    self._end_epoch(epoch)
                    stopped = self._out_of_patience() or self._asked_to_stop
                    pace = (time.monotonic() - pace_from[0]) / (position.step - pace_from[1])
                    self._report(pace * (steps - position.step))
                if folder is not None:
                    if not in_epoch:
                        write_history(folder, position.history, tensorboard)
                    if not self._asked_to_stop:  # A resumed run could not tell that it had ended.
                        checkpoint.save(folder / run.CHECKPOINT, learner.variables, position)
                saved = time.monotonic()
        callbacks.on_train_end(keras_logs(position.history[-1]))
        return TrainingResult(
            learner.result(), position.history, position.seconds, self._kept_epoch(), learner.start
        )

    @property
    def _asked_to_stop(self) -> bool:
        return bool(self.job.callbacks and self._callbacks.model.stop_training)

    def _take_block(self, blocks: Iterator[tuple[int, np.ndarray]]) -> int:
        position, batch = self.position, self.position.step % self._per_epoch
        self._callbacks.on_train_batch_begin(batch)
        try:
            count, totals = next(blocks)
        except tf.errors.ResourceExhaustedError as error:
            raise InputError(
                "The device ran out of memory. Use a smaller batch or model."
            ) from error
        except (tf.errors.UnavailableError, tf.errors.AbortedError) as error:
            raise InputError(
                "A worker was lost. Start them all again with `resume=True`."
            ) from error
        position.step += count
        position.epoch_totals = (totals + position.epoch_totals).tolist()
        _check_finite(np.array(position.epoch_totals), "loss", position.step)
        self._callbacks.on_train_batch_end(batch + count - 1, keras_logs(self._epoch_so_far()))
        return count

    def _epoch_so_far(self) -> dict[str, float]:
        steps = (self.position.step - 1) % self._per_epoch + 1
        loss, error = (total / steps for total in self.position.epoch_totals)
        if self.job.data.schema.is_classification:
            return {"loss": loss, "error_percent": 100 * error}
        return {"loss": loss, "rmse": math.sqrt(error)}

    def _end_epoch(self, epoch: int) -> None:
        learner, position = self.learner, self.position
        learner.end_epoch(epoch)
        validates = self.job.data.validation and self.job.devices.is_chief
        figures = learner.validate() if validates else {}
        position.history.append(
            {
                "epoch": epoch + 1,
                **self._epoch_so_far(),
                **{f"validation_{name}": v for name, v in figures.items() if name != "rows"},
                "learning_rate": learner.learning_rate(position.step - 1),
                "seconds": round(position.seconds, 2),
            }
        )
        position.epoch_totals = [0.0, 0.0]
        if self._kept_epoch() == epoch + 1:
            learner.keep()
        self._callbacks.on_epoch_end(epoch, keras_logs(position.history[-1]))

    def _kept_epoch(self) -> int | None:
        """Only the chief validates, so only it knows."""
        if not (self.job.settings.patience and self.job.devices.is_chief):
            return None
        return stopping.kept_epoch(self.position.history, len(self.job.data.validation or ()))

    def _out_of_patience(self) -> bool:
        """The other workers stop when the chief disagrees with them."""
        if not (patience := self.job.settings.patience):
            return False
        kept = self._kept_epoch()
        stop = kept is not None and len(self.position.history) - kept >= patience
        return not self.job.devices.agree(int(stop)) or stop

    def _dismisses_teacher(self) -> bool:
        """As with patience, the other workers follow the chief."""
        teacher, readable = self.learner.teacher, self.learner.readable
        if teacher is None or not readable.distillation:
            return False
        outgrown = self.job.devices.is_chief and teacher.is_outgrown(self.position.history)
        if self.job.devices.agree(int(outgrown)) and not outgrown:
            return False
        note("The model now beats its teacher on the validation rows, and goes on without it.")
        readable.distillation = 0.0
        return True

    def _report(self, seconds_left: float) -> None:
        row = self.position.history[-1]
        parts = [f"Epoch {row['epoch']}/{self.job.settings.epochs}", f"loss {row['loss']:.4f}"]
        if "validation_error_percent" in row:
            parts.append(f"validation error {row['validation_error_percent']:.2f}%")
        if "validation_rmse" in row:
            parts.append(f"validation RMSE {row['validation_rmse']:.5g}")
        note("  ".join([*parts, f"{timedelta(seconds=round(seconds_left))} left"]))


def _check_finite(values: np.ndarray, what: str, step: int) -> None:
    if not np.isfinite(values).all():
        raise DivergedError(
            f"The {what} turned NaN or infinite by step {step:,}, so training stopped and no model "
            "was saved. Try a lower learning rate."
        )

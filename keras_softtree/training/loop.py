"""The loop over steps and epochs, with its checks, progress and checkpoints."""

import math
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import numpy as np
import tensorflow as tf

from keras_softtree.errors import DivergedError, InputError
from keras_softtree.progress import note, progress_bar
from keras_softtree.runs import run
from keras_softtree.training import checkpoint, stopping
from keras_softtree.training.checkpoint import Position
from keras_softtree.training.history import write_history
from keras_softtree.training.learner import Learner

CHECKPOINT_SECONDS = 120


def run_epochs(
    learner: Learner, position: Position, folder: Path | None, tensorboard: bool = False
) -> None:
    """Train from `position` to the end, advancing it. With no `folder`, nothing is written."""
    per_epoch, steps = learner.batches.steps_per_epoch, learner.batches.steps
    blocks = learner.take_steps(position.step)
    began = saved = time.monotonic()
    earlier_seconds, pace_from = position.seconds, None
    stopped = _stops_early(learner, position)

    with progress_bar("Training", steps, position.step) as advance:
        while position.step < steps and not stopped:
            count, totals = _next_block(blocks)
            totals = totals + position.epoch_totals
            position.step += count
            position.epoch_totals = totals.tolist()
            _check_finite(totals, "loss", position.step)
            advance(count)
            pace_from = pace_from or (time.monotonic(), position.step - 1)  # After the tracing.

            within = position.step % per_epoch
            if within and time.monotonic() - saved < CHECKPOINT_SECONDS:
                continue
            for variable in learner.variables:
                _check_finite(variable.numpy(), "weights", position.step, variable.path)
            position.seconds = earlier_seconds + time.monotonic() - began
            if not within:
                _end_epoch(learner, position)
                stopped = _stops_early(learner, position)
                pace = (time.monotonic() - pace_from[0]) / (position.step - pace_from[1])
                _report(position.history[-1], steps // per_epoch, pace * (steps - position.step))
            if folder is not None:
                if not within:
                    write_history(folder, position.history, tensorboard)
                checkpoint.save(folder / run.CHECKPOINT, learner.variables, position)
            saved = time.monotonic()


def _end_epoch(learner: Learner, position: Position) -> None:
    epoch, validation = position.step // learner.batches.steps_per_epoch, learner.data.validation
    learner.end_epoch(epoch - 1)
    figures = learner.validate() if validation and learner.devices.is_chief else {}
    position.history.append(_history_row(learner, position, figures))
    position.epoch_totals = [0.0, 0.0]
    rows = figures.get("rows")
    if learner.settings.patience and rows and stopping.kept_epoch(position.history, rows) == epoch:
        learner.keep()


def _stops_early(learner: Learner, position: Position) -> bool:
    """Only the chief validates. The other workers stop when it disagrees with them."""
    if not (patience := learner.settings.patience):
        return False
    rows, devices = len(learner.data.validation or ()), learner.devices
    stop = devices.is_chief and stopping.should_stop(position.history, rows, patience)
    return not devices.agree(int(stop)) or stop


def _next_block(blocks: Iterator[tuple[int, np.ndarray]]) -> tuple[int, np.ndarray]:
    try:
        return next(blocks)
    except tf.errors.ResourceExhaustedError as error:
        raise InputError("The device ran out of memory. Use a smaller batch or model.") from error
    except (tf.errors.UnavailableError, tf.errors.AbortedError) as error:
        raise InputError("A worker was lost. Start them all again with --resume.") from error


def _check_finite(values: np.ndarray, what: str, step: int, name: str = "") -> None:
    if not np.isfinite(values).all():
        raise DivergedError(
            f"The {what} turned NaN or infinite by step {step:,}{f' ({name})' if name else ''}, "
            "so training stopped and no model was saved. Try a lower learning rate."
        )


def _history_row(
    learner: Learner, position: Position, figures: dict[str, float]
) -> dict[str, float]:
    per_epoch = learner.batches.steps_per_epoch
    loss, error = (total / per_epoch for total in position.epoch_totals)
    regression = learner.settings.regression
    return {
        "epoch": position.step // per_epoch,
        "loss": loss,
        **({"rmse": math.sqrt(error)} if regression else {"error_percent": 100 * error}),
        **{f"validation_{name}": value for name, value in figures.items() if name != "rows"},
        "learning_rate": float(learner.schedule(position.step - 1)),
        "seconds": round(position.seconds, 2),
    }


def _report(row: dict[str, float], epochs: int, seconds_left: float) -> None:
    parts = [f"Epoch {row['epoch']}/{epochs}", f"loss {row['loss']:.4f}"]
    if "validation_error_percent" in row:
        parts.append(f"validation error {row['validation_error_percent']:.2f}%")
    if "validation_rmse" in row:
        parts.append(f"validation RMSE {row['validation_rmse']:.5g}")
    note("  ".join([*parts, f"{timedelta(seconds=round(seconds_left))} left"]))

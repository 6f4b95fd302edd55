"""Calling a user's Keras callbacks as `fit` does."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras.callbacks import Callback

from keras_softtree.errors import InputError
from keras_softtree.layers.column_codes import with_columns
from keras_softtree.models.assembly import behind
from keras_softtree.trainers.targets import TargetScaling
from keras_softtree.trainers.trainer import Job

_BATCH_HOOKS = ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end")


def check_callbacks(job: Job) -> None:
    for callback in job.callbacks:
        if not isinstance(callback, Callback):
            raise InputError(f"`callbacks` must be a list of Keras callbacks, not of {callback!r}.")
        if isinstance(callback, keras.callbacks.BackupAndRestore):
            raise InputError(
                "A run has its own checkpoints. Use `resume=True`, not BackupAndRestore."
            )
        if getattr(callback, "save_weights_only", False) and not job.data.schema.is_classification:
            raise InputError(
                "Regression trains on standardised targets, so its weights alone would give wrong "
                "answers. Have ModelCheckpoint write a .keras file."
            )
        if job.devices.workers > 1:
            raise InputError("Callbacks cannot be used across machines.")


def sets_learning_rate(callbacks: Sequence[Callback]) -> bool:
    kinds = keras.callbacks.LearningRateScheduler | keras.callbacks.ReduceLROnPlateau
    return any(isinstance(callback, kinds) for callback in callbacks)


def watches_batches(callbacks: Sequence[Callback]) -> bool:
    return any(
        getattr(getattr(callback, hook), "__func__", None) is not getattr(Callback, hook)
        for callback in callbacks
        for hook in _BATCH_HOOKS
    )


def callback_list(
    job: Job, model: keras.Model, optimizer: keras.Optimizer, scaling: TargetScaling, steps: int
) -> keras.callbacks.CallbackList:
    """The callbacks get a model that shares the weights, with the run's inputs and outputs."""
    if not job.callbacks:
        return keras.callbacks.CallbackList()
    outputs = model.output
    if scaling.active:
        units = (scaling.spread.tolist(), scaling.mean.tolist())
        outputs = keras.layers.Rescaling(*units, name="own_units", dtype="float32")(outputs)
    shown = with_columns(keras.Model(model.input, outputs, name=model.name), job.data.schema)
    shown = shown if job.frozen is None else behind(job.frozen, shown)
    # Callbacks look among the compiled metrics to learn whether higher or lower is better.
    answer = np.ones((1, job.data.schema.outputs), np.float32)
    if job.data.schema.is_classification:
        shown.compile(None, "sparse_categorical_crossentropy", metrics=["accuracy"])
        shown.compute_metrics(None, np.zeros((1, 1)), answer)
    else:
        shown.compile(None, "mse", metrics=[keras.metrics.RootMeanSquaredError("rmse"), "mae"])
        shown.compute_metrics(None, answer, answer)
    shown.get_compile_config = dict  # Like a run's model, a saved copy is not compiled.
    shown.optimizer, shown.stop_training = optimizer, False
    return keras.callbacks.CallbackList(
        list(job.callbacks), model=shown, epochs=job.settings.epochs, steps=steps, verbose=0
    )


def keras_logs(row: Mapping[str, Any]) -> dict[str, float]:
    """A row of the history under the names that `fit` uses, such as `val_loss` and `accuracy`."""
    logs = {
        name.replace("validation_", "val_"): value
        for name, value in row.items()
        if isinstance(value, int | float) and name not in ("epoch", "seconds", "validation_rows")
    }
    for prefix in ("", "val_"):
        if f"{prefix}error_percent" in logs:
            logs[f"{prefix}accuracy"] = 1 - logs[f"{prefix}error_percent"] / 100
    if "val_rmse" in logs or "val_cross_entropy" in logs:
        logs.setdefault("val_loss", logs.get("val_cross_entropy", logs.get("val_rmse", 0) ** 2))
    return logs

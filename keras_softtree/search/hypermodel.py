"""The hypermodel for Keras Tuner's stock tuners."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import keras
import keras_tuner

from keras_softtree.columns import with_columns
from keras_softtree.data import Dataset
from keras_softtree.data.loading import Data
from keras_softtree.errors import InputError
from keras_softtree.search.space import choose, make_space
from keras_softtree.training import Settings, choose_devices, recipes, train
from keras_softtree.training.classic import Grower
from keras_softtree.training.train import load_for, prepare, split_for_validation


class SoftTreeHyperModel(keras_tuner.HyperModel):
    """Searches the settings of `train` with any Keras Tuner tuner.

    It holds the data, so call `tuner.search()` with none. Trials report `val_accuracy`,
    `val_loss` and `val_error_percent` or, for regression, `val_loss`, `val_rmse` and `val_mae`.

    Args:
        data: As for `train`. Its test split is never scored.
        settings: What all trials share, such as the backbone, which may be any Keras model.
        space: Changes to the default axes of depth, `z_dim` and `keep_probability`. Maps a
            setting's name to a list of values, to one fixed value, or to None for its usual values.
    """

    def __init__(
        self,
        data: Data | Dataset = None,
        settings: Settings | None = None,
        space: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.settings = settings or Settings()
        self._devices = choose_devices(self.settings.replicas)
        self.dataset = data if isinstance(data, Dataset) else load_for(data, self.settings)
        self.space = make_space(space, self.settings, len(self.dataset.schema.input_shape) == 3)
        self.data = split_for_validation(self.dataset, self.resolve(self.settings))
        if not self.data.validation:
            raise InputError("A search is ranked on validation rows, and there are none.")

    def settings_for(self, hp: keras_tuner.HyperParameters) -> Settings:
        """The settings that a trial's hyperparameters stand for, ready for `train`."""
        return replace(self.settings, **choose(hp, self.space))

    def resolve(self, settings: Settings) -> Settings:
        return recipes.resolve(settings, self.dataset, self._devices.replicas)

    def build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        job = prepare(self.dataset, self.settings_for(hp), self._devices)
        # Classic trees have no shape until they are grown.
        model = job.grow() if isinstance(job, Grower) else job.model()
        return with_columns(model, job.data.schema.columns)

    def fit(
        self,
        hp: keras_tuner.HyperParameters,
        model: keras.Model,
        *data: Any,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        initial_epoch: int = 0,
        verbose: Any = None,
        **options: Any,
    ) -> dict[str, float]:
        """Train a trial. `search` may pass `epochs` and `batch_size`.

        A Hyperband round starts afresh, so that its schedule is whole. Callbacks are told once,
        of the final result.
        """
        if data or options.keys() - {"epochs", "batch_size"}:
            raise keras_tuner.errors.FatalValueError(
                "Give the data to SoftTreeHyperModel, as in SoftTreeHyperModel({'x_train': x, "
                "'y_train': y}), and pass `search` only epochs, batch_size and callbacks."
            )
        with tempfile.TemporaryDirectory() as folder:
            settings = replace(self.settings_for(hp), **options)
            run = train(self.dataset, folder, settings, score_test=False)
            model.set_weights(run.model.get_weights())
            figures = run.metrics["validation"]
        numbers = {k: v for k, v in figures.items() if isinstance(v, int | float) and k != "rows"}
        logs = {f"val_{name}": value for name, value in numbers.items()}
        if "rmse" in figures:
            logs["val_loss"] = figures["rmse"] ** 2
        else:
            logs["val_loss"] = figures["cross_entropy"]
            logs["val_accuracy"] = 1 - figures["error_percent"] / 100
        # The tuner's own callback saves the weights that `get_best_models` loads.
        listeners = keras.callbacks.CallbackList(list(callbacks), model=model)
        listeners.on_train_begin()
        listeners.on_epoch_end(0, dict(logs))
        listeners.on_train_end()
        return logs

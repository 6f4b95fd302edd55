"""The hypermodel for Keras Tuner's stock tuners."""

import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import keras
import keras_tuner
import numpy as np

from keras_softtree.columns import distinct
from keras_softtree.data import Dataset
from keras_softtree.data.loading import Data
from keras_softtree.data.source import is_table
from keras_softtree.data.tf_datasets import is_tf_dataset
from keras_softtree.errors import InputError, listing
from keras_softtree.heads import head_for
from keras_softtree.layers.column_codes import with_columns
from keras_softtree.search.space import SearchPlan, choose, make_space
from keras_softtree.settings import Settings
from keras_softtree.trainers.callbacks import keras_logs
from keras_softtree.training import train
from keras_softtree.training.preparing import load_for, prepare
from keras_softtree.training.resolving import inapplicable, refuse_unused

_FIT_OPTIONS = ("epochs", "batch_size", "validation_split")


class SoftTreeHyperModel(keras_tuner.HyperModel):
    """Searches the settings of `train` with any Keras Tuner tuner.

    Give the data to `tuner.search(x, y)`, as for `fit`, or to this class. Trials report
    `val_accuracy`, `val_loss` and `val_error_percent` or, for regression, `val_loss`, `val_rmse`
    and `val_mae`.

    Args:
        data: As for `train`. Its test split is never scored. If `search` has no data either, the
            bundled digits are used.
        settings: What all trials share, such as the backbone, which may be any Keras model.
        space: Changes to the head's default axes. Maps a setting's name to a list of values, to
            one fixed value, or to None for its usual values.
    """

    def __init__(
        self,
        data: Data | Dataset = None,
        settings: Settings | None = None,
        space: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.settings, self._changes = settings or Settings(), space
        self.space = make_space(space, self.settings, None)
        self._has_own_data, self._arguments = data is not None, [None, None, None]
        self._executions: Counter[str] = Counter()
        self._hierarchies: dict[str, Any] = {}
        self._plan: SearchPlan | None = None
        if data is not None:
            self._load(data, self.settings)

    def settings_for(self, hp: keras_tuner.HyperParameters) -> Settings:
        """The settings that a trial's hyperparameters stand for, ready for `train`."""
        values = choose(hp, self.space)
        return self._plan.settings_for(values) if self._plan else replace(self.settings, **values)

    def build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        settings = self.settings_for(hp)
        if self._plan is None:  # A tuner builds a model before `search` gives it any data.
            return _Unbuilt()
        # `fit` must train the hierarchy of the model that its weights will be loaded into.
        known = self._hierarchies.get(key := repr(settings))
        trainer = prepare(self._plan.dataset.with_hierarchy(known), settings)
        self._hierarchies[key] = trainer.job.data.schema.hierarchy
        return with_columns(trainer.blank_model(), trainer.job.data.schema)

    def fit(
        self,
        hp: keras_tuner.HyperParameters,
        model: keras.Model,
        x: Any = None,
        y: Any = None,
        *,
        validation_data: Any = None,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        initial_epoch: int = 0,
        verbose: Any = None,
        **options: Any,
    ) -> dict[str, float]:
        """Train one execution of a trial. Each has its own seed, and all share the validation rows.

        A Hyperband round starts afresh, so that its learning-rate schedule is complete.
        """
        try:
            self._take_data([x, y, validation_data], options)
            settings = self._settings_with(hp, options)
        except InputError as error:  # Any other error would count as one failed trial.
            raise keras_tuner.errors.FatalValueError(str(error)) from error
        execution = self._executions[key := repr(settings)]
        self._executions[key] += 1
        settings = replace(
            settings, test_fraction=0, seed=((settings.seed or 0) + execution) % 2**31
        )

        # The tuner's own callbacks save the weights for `get_best_models`, so they get the result.
        has_epochs = head_for(settings).has_epochs
        own = [
            c for c in callbacks if has_epochs and not type(c).__module__.startswith("keras_tuner")
        ]
        if isinstance(model, _Unbuilt):  # Now that there is data, this finds the hierarchy.
            self.build(hp)
        data = self._split.with_hierarchy(self._hierarchies.get(repr(self.settings_for(hp))))
        with tempfile.TemporaryDirectory() as folder:
            run = train(data, folder, settings, callbacks=own, score_test=False)
            trained, figures = run.model, run.metrics["validation"]
        logs = keras_logs({f"validation_{name}": value for name, value in figures.items()})
        # The shape of a grown tree depends on the seed, and `build` has the first one.
        is_grown = not has_epochs or settings.soften or run.settings["boosting_rounds"]
        if execution == 0 or not is_grown:
            last = keras.callbacks.CallbackList(
                [c for c in callbacks if c not in own], model=trained
            )
            last.on_train_begin()
            last.on_epoch_end(0, dict(logs))
            last.on_train_end()
        return logs

    def _settings_with(self, hp: keras_tuner.HyperParameters, options: dict[str, Any]) -> Settings:
        """A trial's settings with the options of `search`, which may not contradict them."""
        settings = self.settings_for(hp)
        for name, value in options.items():
            by_hyperband = name == "epochs" and "tuner/epochs" in hp.values
            if getattr(settings, name) not in (None, value) and not by_hyperband:
                raise InputError(f"`{name}` is set both by `search` and by the settings or space.")
        settings = replace(settings.without(["validation_fraction", "test_fraction"]), **options)
        refuse_unused(settings, inapplicable(settings, self._split))
        return settings

    def _take_data(self, arguments: list[Any], options: dict[str, Any]) -> None:
        if unknown := options.keys() - set(_FIT_OPTIONS):
            raise InputError(
                f"`search` takes the data, validation_data, callbacks, {listing(_FIT_OPTIONS)}, "
                f"but not {listing(unknown)}."
            )
        share = options.pop("validation_split", None)
        if share and self.settings.validation_fraction not in (None, share):
            raise InputError("Give `validation_split` or `validation_fraction`, not both.")
        if self._has_own_data:
            if share is not None or any(argument is not None for argument in arguments):
                raise InputError("Give the data either to SoftTreeHyperModel or to `search`.")
        elif not self._plan or any(
            a is not b for a, b in zip(arguments, self._arguments, strict=True)
        ):
            settings = replace(self.settings, validation_fraction=share) if share else self.settings
            x, y, validation = self._arguments = arguments
            if is_table(x) and y is not None:
                if np.size(y) != len(x):
                    raise InputError("For a DataFrame, `y` must have one value for each row.")
                target = distinct([*map(str, x.columns), settings.target or "y"])[-1]
                settings = replace(settings, target=target)
                x, y = x.assign(**{target: np.ravel(y)}), None
            self._load(_as_data(x, y, validation), settings)

    def _load(self, data: Data | Dataset, settings: Settings) -> None:
        dataset = load_for(data, settings)
        if settings.test_fraction is None:  # No trial would be scored on those rows.
            settings = replace(settings, test_fraction=0)
        self.space = make_space(self._changes, settings, dataset)
        plan = SearchPlan(dataset, settings, self.space)
        self._split, self._plan, self._hierarchies = plan.split(), plan, {}


def _as_data(x: Any, y: Any, validation: Any) -> Data:
    """The arguments of `fit` as DATA."""
    if y is not None and validation is None:
        return {"x": x, "y": y}
    if validation is None:
        return x
    if is_tf_dataset(x) and is_tf_dataset(validation):
        return {"train": x, "validation": validation}
    if y is not None and isinstance(validation, tuple | list) and len(validation) == 2:
        return {"x": x, "y": y, "x_val": validation[0], "y_val": validation[1]}
    raise InputError(
        "`validation_data` must be (x, y) for arrays, or a tf.data.Dataset for one. For a table, "
        "use `validation_split`."
    )


class _Unbuilt(keras.Model):
    def build_from_config(self, config: Any) -> NoReturn:
        self.load_weights()

    def load_weights(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise InputError(
            "The model's shape depends on the data, and no trial has run in this process. To "
            "reload a search, give the data to SoftTreeHyperModel, as in {'x': x, 'y': y}."
        )

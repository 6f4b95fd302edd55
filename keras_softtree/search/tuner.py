"""Keras Tuner's oracles, driving our trials."""

import itertools
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import keras_tuner
from sklearn.exceptions import ConvergenceWarning

from keras_softtree.search import trials
from keras_softtree.search.space import SearchPlan, choose
from keras_softtree.training.resolving import resolve

METHODS = ("random", "grid", "hyperband", "bayesian")


def ask_oracle(folder: Path, plan: SearchPlan, method: str, max_trials: int | None) -> None:
    """Run trials until the oracle stops or, as Keras Tuner's chief, serve the oracle."""
    with tempfile.TemporaryDirectory() as scratch:
        others = max_trials and max(1, max_trials - 1)  # The defaults are one of the trials.
        tuner = _Tuner(_oracle(plan, method, others), directory=scratch)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)  # Of the Bayesian oracle's fit.
                tuner.search(folder, plan, max_trials, verbose=0)
        except keras_tuner.errors.FatalError as error:
            raise error.__cause__ or error from None


class _Tuner(keras_tuner.Tuner):
    _may_try_defaults = True

    def pre_create_trial(self) -> None:
        time.sleep(0.05)  # An idle worker would otherwise keep a core busy with asking.

    def run_trial(
        self, trial: Any, folder: Path, plan: SearchPlan, budget: int | None, verbose: int
    ) -> float:
        values = choose(trial.hyperparameters, plan.space)
        if "tuner/epochs" in trial.hyperparameters.values:
            values["epochs"] = trial.hyperparameters.values["tuner/epochs"]
        # The oracle does not know the defaults. It waits for them, since this trial has not ended.
        if self._may_try_defaults and not trials.is_running(folder, {}):
            _within_budget(folder, plan, {}, budget)
        self._may_try_defaults = False
        if budget == 1:
            return 0.0  # An oracle has at least one trial of its own.
        if (score := _within_budget(folder, plan, values, budget)) is None:
            raise keras_tuner.errors.FailedTrialError
        return score


def _within_budget(
    folder: Path, plan: SearchPlan, values: dict[str, Any], budget: int | None
) -> float | None:
    """After a parallel search is resumed, an adaptive oracle may ask for other trials."""
    known = trials.read_trials(folder)
    if budget and len(known) >= budget and trials.trial_folder(folder, values) not in known:
        return None
    try:
        return trials.run_trial(folder, plan, values)
    except Exception as error:  # Not the trial's own failure, which the tuner would swallow.
        raise keras_tuner.errors.FatalError from error


class _GridOracle(keras_tuner.Oracle):
    """The stock grid hands out a point only once the one before has ended, so workers idle."""

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        axes = {axis.name: axis.values for axis in self.get_space().space}
        points = itertools.islice(itertools.product(*axes.values()), len(self.trials), None)
        if (point := next(points, None)) is None:
            return {"status": "IDLE" if self.ongoing_trials else "STOPPED", "values": None}
        return {"status": "RUNNING", "values": dict(zip(axes, point, strict=True))}


def _oracle(plan: SearchPlan, method: str, max_trials: int | None) -> Any:
    hyperparameters = keras_tuner.HyperParameters()
    choose(hyperparameters, plan.space)
    shared = {
        "objective": keras_tuner.Objective("score", "min"),
        "hyperparameters": hyperparameters,
        "seed": (plan.settings.seed or 0) + 1,  # It reads 0 as no seed.
        "max_consecutive_failed_trials": sys.maxsize,
    }
    oracles = keras_tuner.oracles
    if method == "hyperband":
        epochs = resolve(plan.settings_for({}), plan.dataset).epochs
        oracle = oracles.HyperbandOracle(max_epochs=epochs, **shared)
        oracle.max_trials = max_trials
        return oracle
    if method == "bayesian":
        # By default it starts with three random trials an axis, which is most of a small budget.
        first = max(2, (max_trials or 0) // 3)
        return oracles.BayesianOptimizationOracle(
            max_trials=max_trials, num_initial_points=first, **shared
        )
    kind = _GridOracle if method == "grid" else oracles.RandomSearchOracle
    return kind(max_trials=max_trials, **shared)

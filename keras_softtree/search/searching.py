"""The search folder, and the function that fills it."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras

from keras_softtree import files
from keras_softtree.data import Dataset, Schema
from keras_softtree.data.loading import Data
from keras_softtree.errors import InputError, check_choice, check_integer
from keras_softtree.progress import note
from keras_softtree.runs import Run, writing
from keras_softtree.runs.run import read_record
from keras_softtree.search import results, trials
from keras_softtree.search.hypermodel import SoftTreeHyperModel
from keras_softtree.search.space import Space
from keras_softtree.search.tuner import METHODS, ask_oracle
from keras_softtree.search.workers import run_workers
from keras_softtree.training import Settings, recipes
from keras_softtree.training.train import load_for

FORMAT_VERSION = 2
RECORD = "search.json"
DEFAULT_TRIALS = 12

_WAIT_FOR_CHIEF_SECONDS = 600


class Search:
    """A search folder."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.record = read_record(self.path / RECORD, "search", FORMAT_VERSION)
        try:
            self.settings: dict[str, Any] = self.record["settings"]
            self.space: Space = self.record["space"]
            self.method: str = self.record["method"]
            self.schema = Schema.from_json(self.record["schema"])
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{self.path / RECORD} is damaged: {error!r}") from error

    @property
    def trials(self) -> list[dict[str, Any]]:
        """The rows of `trials.csv`, best first."""
        return results.ranked(self.path)

    @property
    def best(self) -> Run:
        return Run(self.path / results.BEST)


def tune(
    data: Data | Dataset,
    out: str | os.PathLike[str],
    settings: Settings | None = None,
    space: Mapping[str, Any] | None = None,
    *,
    method: str = "random",
    max_trials: int | None = None,
    workers: int = 1,
    resume: bool = False,
) -> Search | None:
    """Search settings on validation data, and write a search folder.

    Args:
        data: As for `train`.
        out: The search folder.
        settings: What all trials share.
        space: See `SoftTreeHyperModel`.
        method: `"random"`, `"grid"`, `"hyperband"` or `"bayesian"`.
        max_trials: By default 12, or as many as the grid or Hyperband has.
        workers: How many trials to train at once, each in a process of its own.
        resume: Go on with a search. Only `max_trials` and `workers` may differ.

    Returns:
        The search, or None in a process that `KERASTUNER_TUNER_ID` makes a worker.
    """
    folder, settings = Path(out), settings or Settings()
    check_choice("method", method, METHODS)
    if max_trials is not None:
        check_integer("max_trials", max_trials, 1)
    elif method in ("random", "bayesian"):
        max_trials = DEFAULT_TRIALS
    role = _role()
    if check_integer("workers", workers, 1, 256) > 1:
        _check_shareable(data, settings, role)
    if role != "worker":
        writing.check_destination(folder, RECORD, resume, ", or use --resume")

    if not isinstance(data, Dataset):
        data = load_for(
            data, settings, Search(folder).schema if (folder / RECORD).exists() else None
        )
    model = SoftTreeHyperModel(data, settings, space)
    if method == "hyperband" and settings.classic:
        raise InputError(f"Hyperband shares out epochs, and the head '{settings.head}' has none.")
    if method == "hyperband" and "epochs" in model.space:
        raise InputError("Hyperband chooses the epochs itself. Set the most with --epochs.")
    record = {
        **writing.describe(model.dataset, model.data.schema, settings.to_json()),
        "format_version": FORMAT_VERSION,
        "space": model.space,
        "method": method,
        "max_trials": max_trials,
    }
    if role == "worker":
        _wait_for_chief(folder)
        _check_same(folder, record, model)
        ask_oracle(folder, model, method, max_trials)
        return None

    with writing.locked(folder):
        writing.check_destination(folder, RECORD, resume, ", or use --resume")
        if (folder / RECORD).exists():
            _check_same(folder, record, model)
            results.check_best(folder)
        files.write_json(folder / RECORD, record)
        axes = "; ".join(f"{k} in {', '.join(map(str, v))}" for k, v in model.space.items())
        note(f"{method.capitalize()} search of {axes}.")
        if workers > 1:
            run_workers(folder, model.dataset.source, workers, settings.replicas or 1)
        else:
            ask_oracle(folder, model, method, max_trials)
        ended = trials.ended(folder)
        for path, trial in trials.read_trials(folder).items():
            if path not in ended:  # Begun before a kill, and not asked for again.
                trials.run_trial(folder, model, trial["values"])
        _write_results(folder, model)
    return Search(folder)


def _role() -> str | None:
    if "TF_CONFIG" in os.environ:
        raise InputError("A trial runs on one machine. Unset TF_CONFIG to search.")
    if "KERASTUNER_ORACLE_IP" not in os.environ:
        return None
    for name in ("KERASTUNER_ORACLE_PORT", "KERASTUNER_TUNER_ID"):
        if name not in os.environ:
            raise InputError(f"KERASTUNER_ORACLE_IP is set, so {name} must be too.")
    return "chief" if "chief" in os.environ["KERASTUNER_TUNER_ID"] else "worker"


def _check_shareable(data: Data | Dataset, settings: Settings, role: str | None) -> None:
    if role is not None:
        raise InputError("Choose one of --workers and the KERASTUNER variables.")
    given = (data, settings.backbone, settings.teacher)
    if any(isinstance(value, Mapping | Dataset | keras.Model) for value in given):
        raise InputError("Workers open the data and models themselves. Save them, and give paths.")


def _wait_for_chief(folder: Path) -> None:
    deadline = time.monotonic() + _WAIT_FOR_CHIEF_SECONDS
    while not (folder / RECORD).exists():
        if time.monotonic() > deadline:
            raise InputError(f"No chief has started a search in {folder}, which all must share.")
        time.sleep(0.5)


def _check_same(folder: Path, wanted: dict[str, Any], model: SoftTreeHyperModel) -> None:
    stored = Search(folder).record
    spelled_out = {**wanted["settings"]}
    defaults = recipes.with_head_defaults(model.settings, model.dataset.schema)
    for name in ("task", "depth", "leaves"):  # Format 1 never left these open.
        if stored["settings"].get(name) is not None:
            spelled_out[name] = getattr(defaults, name)
    writing.check_same(folder, stored, {**wanted, "settings": spelled_out})
    for key in ("space", "method"):
        if repr(stored[key]) != repr(wanted[key]):
            raise InputError(
                f"Cannot resume {folder}: the {key} was {stored[key]} and is now {wanted[key]}."
            )


def _write_results(folder: Path, model: SoftTreeHyperModel) -> None:
    rows = results.ranked(folder)
    files.write_csv(folder / results.TABLE, rows)
    if rows[0]["score"] is None:
        raise InputError(f"No trial of {len(rows)} succeeded. The first: {rows[0]['cause']}")
    axes = [name for name, values in model.space.items() if len(values) > 1]
    if "epochs" in rows[0] and "epochs" not in model.space:
        axes.append("epochs")
    label = "Validation error, %" if model.data.schema.class_names else "Validation RMSE"
    results.draw_scores(folder, rows, axes, label)
    results.write_best(folder, rows[0]["trial"], model.data.test)

"""The search folder, and the function that fills it."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keras_softtree import files
from keras_softtree.data import Dataset, Schema
from keras_softtree.data.loading import Data
from keras_softtree.errors import InputError, check_choice, check_integer
from keras_softtree.heads import head_name, head_named
from keras_softtree.progress import note
from keras_softtree.runs import Run, writing
from keras_softtree.runs.run import read_record
from keras_softtree.scoring import ranked_by
from keras_softtree.scoring.wording import RANKED_LABELS
from keras_softtree.search import results, trials
from keras_softtree.search.space import SearchPlan, Space, axis_values, make_space
from keras_softtree.search.tuner import METHODS, ask_oracle
from keras_softtree.search.winner import choose_winner
from keras_softtree.search.workers import run_workers
from keras_softtree.settings import Settings
from keras_softtree.training.preparing import load_for

FORMAT_VERSION = 5
"""4 added the trial of the defaults, and has another default backbone. 5 has another
default head for tables."""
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
        if self.record["format_version"] < 4 and self.schema.is_image:  # The default of that time.
            self.settings["backbone"] = self.settings.get("backbone") or "conv"
        if self.record["format_version"] < 5 and self.schema.is_table and "head" not in self.space:
            has_gates = self.settings.get("gates") or "gates" in self.space
            default = "class-tree" if has_gates else "tree"
            self.settings["head"] = self.settings.get("head") or default

    @property
    def trials(self) -> list[dict[str, Any]]:
        """The rows of `trials.csv`, by score."""
        return results.ranked(self.path)

    @property
    def best(self) -> Run:
        """The trial with the best score, or the defaults if its lead could be chance."""
        return Run(self.path / results.BEST)

    def plan(self, data: Data | Dataset, settings: Settings) -> SearchPlan:
        """How to continue. Stored settings stand in for those that are left out."""
        settings = settings.continuing(self.settings)
        return SearchPlan(load_for(data, settings, self.schema), settings, self.space)


def tune(
    data: Data | Dataset,
    out: str | os.PathLike[str],
    settings: Settings | None = None,
    space: Mapping[str, Any] | None = None,
    *,
    method: str | None = None,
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
        method: `"random"` (the default), `"grid"`, `"hyperband"` or `"bayesian"`.
        max_trials: With that of the defaults, which is first. By default 12, or all that the grid
            or Hyperband has.
        workers: How many trials to train at once, each in a process of its own.
        resume: Continue a search. What you leave out is read from it, and only `max_trials` and
            `workers` may differ.

    Returns:
        The search, or None in a process that `KERASTUNER_TUNER_ID` makes a worker.
    """
    folder, settings = Path(out), settings or Settings()
    role, choices = _role(), ", or use `resume=True`"
    if check_integer("workers", workers, 1, 256) > 1:
        _check_shareable(data, settings, role)
    if role == "worker":
        _wait_for_chief(folder)
    else:
        writing.check_destination(folder, RECORD, resume, choices)
    earlier = Search(folder) if (folder / RECORD).exists() else None
    method = check_choice("method", method or (earlier.method if earlier else "random"), METHODS)
    if max_trials is not None:
        check_integer("max_trials", max_trials, 1)
    elif earlier:
        max_trials = earlier.record["max_trials"]
    elif method in ("random", "bayesian"):
        max_trials = DEFAULT_TRIALS

    if earlier:
        plan = earlier.plan(data, settings)
    else:
        dataset = load_for(data, settings)
        plan = SearchPlan(dataset, settings, make_space(space, settings, dataset))
    split = plan.split()
    if method == "hyperband":
        _check_hyperband(plan)
    record = {
        **writing.describe(plan.dataset, split.schema, plan.settings.to_json()),
        "format_version": FORMAT_VERSION,
        "space": plan.space | {name: axis_values(name, v) for name, v in (space or {}).items()},
        "method": method,
        "max_trials": max_trials,
    }
    if role == "worker":
        _check_same(folder, record)
        ask_oracle(folder, plan, method, max_trials)
        return None

    with writing.locked(folder):
        writing.check_destination(folder, RECORD, resume, choices)
        if (folder / RECORD).exists():
            _check_same(folder, record)
            results.check_best(folder)
        files.write_json(folder / RECORD, record)
        axes = "; ".join(f"{k} in {', '.join(map(str, v))}" for k, v in plan.space.items())
        note(f"{method.capitalize()} search of {axes}.")
        if workers > 1:
            run_workers(folder, plan.dataset.source, workers, plan.settings.replicas or 1)
        else:
            ask_oracle(folder, plan, method, max_trials)
        ended = trials.ended(folder)
        for path, trial in trials.read_trials(folder).items():
            if path not in ended:  # Begun before a kill, and not asked for again.
                trials.run_trial(folder, plan, trial["values"])
        _write_results(folder, plan, split)
    return Search(folder)


def _check_hyperband(plan: SearchPlan) -> None:
    for name in plan.space.get("head", [head_name(plan.settings)]):
        if not head_named(name).has_epochs:
            raise InputError(f"Hyperband shares out epochs, and the head '{name}' has none.")
    if "epochs" in plan.space:
        raise InputError("Hyperband chooses the epochs itself. Set the most with `epochs`.")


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
        raise InputError("Choose one of `workers` and the KERASTUNER variables.")
    given = (data, settings.backbone, settings.teacher, settings.test)
    if not all(value is None or isinstance(value, str | os.PathLike) for value in given):
        raise InputError("Workers open the data and models themselves. Save them, and give paths.")


def _wait_for_chief(folder: Path) -> None:
    deadline = time.monotonic() + _WAIT_FOR_CHIEF_SECONDS
    while not (folder / RECORD).exists():
        if time.monotonic() > deadline:
            raise InputError(f"No chief has started a search in {folder}, which all must share.")
        time.sleep(0.5)


def _check_same(folder: Path, wanted: dict[str, Any]) -> None:
    stored = Search(folder).record
    writing.check_same(folder, stored, wanted)
    for key in ("space", "method"):
        if repr(stored[key]) != repr(wanted[key]):
            raise InputError(
                f"Cannot resume {folder}: the {key} was {stored[key]} and is now {wanted[key]}."
            )


def _write_results(folder: Path, plan: SearchPlan, data: Dataset) -> None:
    rows, space = results.ranked(folder), plan.space
    files.write_csv(folder / results.TABLE, rows)
    if rows[0]["score"] is None:
        raise InputError(f"No trial of {len(rows)} succeeded. The first: {rows[0]['cause']}")
    axes = [name for name, values in space.items() if len(values) > 1]
    if "epochs" in rows[0] and "epochs" not in space:
        axes.append("epochs")
    figure = ranked_by(
        trials.ended(folder)[folder / trials.TRIALS / rows[0]["trial"]]["validation"]
    )
    label = f"Validation {RANKED_LABELS[figure]}"
    results.draw_scores(folder, rows, axes, label)
    assert data.validation is not None
    results.write_best(folder, choose_winner(folder, rows, data.validation), plan, data.test)

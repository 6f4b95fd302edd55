"""Trials on disk: the only state that a search keeps.

Keras Tuner's own files do not survive a kill, so they are thrown away. A resumed search asks a
new oracle, with the same seed, and a trial that has finished answers at once from its folder.
"""

import json
import re
import zlib
from pathlib import Path
from typing import Any

import filelock
import keras

from keras_softtree import files
from keras_softtree.errors import InputError, one_line
from keras_softtree.progress import bars_only, note
from keras_softtree.scoring import ranked_by, summary
from keras_softtree.search.space import SearchPlan
from keras_softtree.training import train

TRIALS = "trials"
RECORD = "trial.json"
RUN = "run"
_LOCK = ".lock"
DEFAULTS = "defaults"
"""The trial that leaves every searched setting to the recipe. It has no values."""


def trial_folder(search: Path, values: dict[str, Any]) -> Path:
    if not values:
        return search / TRIALS / DEFAULTS
    words = re.sub(r"[^\w.-]", "_", "-".join(map(str, values.values())))[:60]
    return search / TRIALS / f"{words}-{zlib.crc32(json.dumps(values).encode()):08x}"


def read_trials(search: Path) -> dict[Path, dict[str, Any]]:
    """Each trial's `values` and, once it has ended, its run's metrics or a failure's `cause`."""
    paths = sorted((search / TRIALS).glob(f"*/{RECORD}"))
    return {path.parent: json.loads(path.read_bytes()) for path in paths}


def ended(search: Path) -> dict[Path, dict[str, Any]]:
    return {path: record for path, record in read_trials(search).items() if len(record) > 1}


def describe(record: dict[str, Any]) -> str:
    title = ", ".join(f"{name}={value}" for name, value in record["values"].items())
    title = title or "with the defaults"
    if "cause" in record:
        return f"Trial {title} failed: {record['cause']}"
    return f"Trial {title}: validation {summary(record['validation'])} in {record['seconds']:.0f} s"


def is_running(search: Path, values: dict[str, Any]) -> bool:
    """Whether another worker is training a trial."""
    (folder := trial_folder(search, values)).mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(folder / _LOCK, blocking=False):
            return False
    except filelock.Timeout:
        return True


def run_trial(search: Path, plan: SearchPlan, values: dict[str, Any]) -> float | None:
    """Train a trial unless that is done. Return its score, or None if it fails."""
    folder = trial_folder(search, values)
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / _LOCK):  # An oracle may hand two workers the same values.
        record = json.loads((folder / RECORD).read_bytes()) if (folder / RECORD).exists() else {}
        if "validation" not in record:
            files.write_json(folder / RECORD, {"values": values})
            record = {"values": values, **_train(folder / RUN, plan, values)}
            files.write_json(folder / RECORD, record)
            note(describe(record))
    figures = record.get("validation")
    return None if figures is None else float(figures[ranked_by(figures)])


def _train(out: Path, plan: SearchPlan, values: dict[str, Any]) -> dict[str, Any]:
    try:
        with bars_only():
            settings = plan.settings_for(values)
            return train(plan.dataset, out, settings, resume=True, score_test=False).metrics
    except OSError:  # A full disk is not the fault of these settings.
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else repr(error)
        return {"cause": one_line(cause, 500)}
    finally:
        keras.backend.clear_session()  # Or every trial's graphs stay in memory.

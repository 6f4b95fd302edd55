"""Writing a run folder. `run.json` comes first, and `model.keras` last marks it finished."""

import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock
import keras
import tensorflow as tf

from keras_softtree import files
from keras_softtree.data import Dataset, Schema
from keras_softtree.errors import InputError
from keras_softtree.runs import run
from keras_softtree.runs.run import Run

LOCK = ".lock"


def describe(dataset: Dataset, schema: Schema, settings: dict[str, Any]) -> dict[str, Any]:
    """The content of `run.json`."""
    return {
        "format_version": run.FORMAT_VERSION,
        "settings": settings,
        "schema": asdict(schema),
        "data": {"source": dataset.source, "fingerprint": dataset.fingerprint},
        "versions": {
            "python": platform.python_version(),
            "tensorflow": tf.__version__,
            **{name: version(name) for name in ("keras-softtree", "keras", "numpy")},
        },
    }


def check_destination(folder: Path, record: str, reuse: bool, choices: str) -> None:
    """Refuse a folder that holds anything, but for one with a `record` file that may be reused."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Choose a new folder.")
    if (folder / record).exists():
        if not reuse:
            kind = Path(record).stem
            raise InputError(f"{folder} already holds a {kind}. Choose a new folder{choices}.")
    elif folder.exists() and any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise InputError(f"{folder} holds other files. Choose a new or empty folder.")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the folder's only writer. The system drops the lock when the process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise InputError(f"Another process is writing {folder}.") from error
    try:
        files.remove_staging(folder)
        yield
    finally:
        lock.release()


def check_same(folder: Path, stored: dict[str, Any], wanted: dict[str, Any]) -> None:
    """Refuse to go on with other data or settings than a record's."""
    if stored["data"]["fingerprint"] != wanted["data"]["fingerprint"]:
        raise InputError(
            f"Cannot resume {folder}: the data differs from what it was started on "
            f"({stored['data']['source']})."
        )
    changed = [
        f"{name} was {stored['settings'][name]!r} and is now {value!r}"
        for name, value in wanted["settings"].items()
        if stored["settings"].get(name, value) != value and name != "memory_limit_gb"
    ]
    if changed:
        raise InputError(f"Cannot resume {folder} with other settings: {'; '.join(changed)}.")


def start(folder: Path, record: dict[str, Any]) -> None:
    """Make the folder a new, unfinished run, removing the files of any run that was there."""
    for name in (run.MODEL, run.CHECKPOINT, run.METRICS, run.HISTORY, run.CURVES):
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / run.LOGS, ignore_errors=True)
    files.write_json(folder / run.RECORD, record)


def finish(folder: Path, model: keras.Model, metrics: dict[str, Any]) -> Run:
    files.write_json(folder / run.METRICS, metrics)
    with files.whole(folder / run.MODEL) as draft:
        model.save(draft)
    (folder / run.CHECKPOINT).unlink(missing_ok=True)
    return Run(folder)

"""Writing a run folder. `run.json` comes first, and `model.keras` last marks it finished.

A run that replaces another is written to a hidden folder inside it, and moved out only once it has
finished. It is moved file by file, so whatever else users keep in the folder stays there.
"""

import platform
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock

from keras_softtree import files
from keras_softtree.data import Dataset, Schema
from keras_softtree.errors import DivergedError, InputError
from keras_softtree.runs import run
from keras_softtree.runs.run import Run

LOCK = ".lock"
REPLACEMENT = ".softtree-replacement"


def describe(dataset: Dataset, schema: Schema, settings: dict[str, Any]) -> dict[str, Any]:
    """The content of `run.json`."""
    import tensorflow as tf

    return {
        "format_version": run.FORMAT_VERSION,
        "settings": settings,
        "schema": schema.to_json(),
        "data": {"source": dataset.source, "fingerprint": dataset.fingerprint},
        "versions": {
            "python": platform.python_version(),
            "tensorflow": tf.__version__,
            **{name: version(name) for name in ("keras-softtree", "keras", "numpy")},
        },
    }


def check_destination(folder: Path, record: str, reuse: bool, choices: str) -> None:
    """Refuse a folder that is not empty, unless it has a `record` file and may be reused."""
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
    files.check_replaceable(folder / LOCK, "a lock", lambda _: False)  # Ours is always empty.
    lock = filelock.FileLock(folder / LOCK, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise InputError(f"Another process is writing {folder}.") from error
    try:
        files.remove_staging(folder)
        _move_in_replacement(folder)  # A kill may have cut that short.
        yield
    finally:
        lock.release()


def check_same_data(folder: Path, stored: dict[str, Any], fingerprint: str) -> None:
    """Refuse to resume with other data than a record's."""
    if stored["data"]["fingerprint"] != fingerprint:
        raise InputError(
            f"Cannot resume {folder}: the data differs from what it was started on "
            f"({stored['data']['source']})."
        )


def check_same(
    folder: Path, stored: dict[str, Any], wanted: dict[str, Any], ignored: Collection[str] = ()
) -> None:
    """Refuse to resume with other data, settings or loss than a record's."""
    check_same_data(folder, stored, wanted["data"]["fingerprint"])
    before, now = (
        {"the Keras loss": each.get("loss"), **each["settings"]} for each in (stored, wanted)
    )
    changed = [
        f"{name} was {before[name]!r} and is now {value!r}"
        for name, value in now.items()
        if before.get(name, value) != value and name not in (*ignored, "memory_limit_gb", "test")
    ]
    if changed:
        raise InputError(f"Cannot resume {folder} with other settings: {'; '.join(changed)}.")


def latest_run(folder: Path) -> Run | None:
    """The run that was last started in `folder`, which is the one to resume."""
    places = (folder / REPLACEMENT, folder)
    return next((Run(place) for place in places if (place / run.RECORD).exists()), None)


@contextmanager
def replacing(folder: Path, resume: bool = False) -> Iterator[Path]:
    """Yield a folder to write a run in. Once it has finished, it replaces any run in `folder`.

    The caller holds the lock. With `resume`, a replacement that was stopped is kept.
    """
    draft = folder / REPLACEMENT
    if draft.exists() and not resume:
        shutil.rmtree(draft)
    draft.mkdir(exist_ok=True)
    files.remove_staging(draft)
    try:
        yield draft
    except Exception as error:  # After Ctrl-C, as after a kill, the draft is there to resume.
        if isinstance(error, DivergedError) or not (draft / run.CHECKPOINT).exists():
            shutil.rmtree(draft)
        raise
    _move_in_replacement(folder)


@contextmanager
def new_run(folder: Path, record: dict[str, Any]) -> Iterator[Path]:
    """Yield a folder in which to `finish` a run that is not trained. It appears whole or not."""
    with locked(folder):
        check_destination(folder, run.RECORD, reuse=False, choices="")
        with replacing(folder) as draft:
            files.write_json(draft / run.RECORD, record)
            yield draft


def _move_in_replacement(folder: Path) -> None:
    """Move a finished replacement into `folder`. After a kill, calling it again completes that.

    In between the folder has no model, so no reader takes files of two runs for one.
    """
    draft = folder / REPLACEMENT
    if not (draft / run.MODEL).exists():
        return
    if (draft / run.RECORD).exists():  # It moves first, so all in the folder is still the old run.
        state = run.MODEL if (folder / run.MODEL).exists() else run.CHECKPOINT
        old = [folder / name for name in (state, run.METRICS, run.HISTORY, run.CURVES, run.ROWS)]
        for path in [*old, *folder.glob(f"{run.LOGS}/*{run.LOG_SUFFIX}")]:
            path.unlink(missing_ok=True)
    (draft / run.CHECKPOINT).unlink(missing_ok=True)
    names = [path.relative_to(draft) for path in draft.rglob("*") if path.is_file()]
    for name in sorted(names, key=lambda name: (name.name != run.RECORD, name.name == run.MODEL)):
        (folder / name).parent.mkdir(exist_ok=True)
        files.publish(draft / name, folder / name)
    shutil.rmtree(draft)


def copy_files(source: Path, folder: Path, names: Sequence[str]) -> None:
    """Copy those of a run's files that it has, in this order."""
    for name in names:
        if (source / name).exists():
            with files.atomic_write(folder / name) as draft:
                shutil.copyfile(source / name, draft)


def finish(folder: Path, model: Any, metrics: dict[str, Any]) -> None:
    from keras_softtree.runs.keras_file import save_keras_file

    files.write_json(folder / run.METRICS, metrics)
    with files.atomic_write(folder / run.MODEL) as draft:
        save_keras_file(model, draft)
    (folder / run.CHECKPOINT).unlink(missing_ok=True)

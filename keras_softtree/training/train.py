"""Training a model into a run folder."""

import json
import os
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from keras_softtree import files
from keras_softtree.data import Dataset
from keras_softtree.data.loading import Data
from keras_softtree.errors import InputError
from keras_softtree.extras import require_extra
from keras_softtree.heads import head_name
from keras_softtree.progress import note
from keras_softtree.runs import Run, run, writing
from keras_softtree.settings import Settings
from keras_softtree.trainers.trainer import Job
from keras_softtree.training.describing import describe_data, suggest_pretrained
from keras_softtree.training.finishing import finish, score_last_rows
from keras_softtree.training.preparing import load_for, prepare
from keras_softtree.training.resolving import inapplicable, of_other_heads, refuse_unused


def train(
    data: Data | Dataset,
    out: str | os.PathLike[str],
    settings: Settings | None = None,
    *,
    callbacks: Sequence[Any] | None = None,
    loss: Any = None,
    resume: bool = False,
    overwrite: bool = False,
    tensorboard: bool = False,
    score_test: bool = True,
) -> Run:
    """Train a model on DATA, and write it to a run folder.

    Nothing is written until the settings, the data and the model have all been checked. Python's,
    NumPy's and Keras's global random generators are seeded with the run's seed.

    Args:
        data: A TFDS name, a path, arrays named as in an `.npz`, a DataFrame, a `tf.data.Dataset`,
            the result of `load_dataset`, or None for the bundled digits.
        out: The run folder.
        settings: What to train, and how.
        callbacks: Keras callbacks, as for `fit`.
        loss: A Keras loss, its name or a function, in place of cross-entropy or the squared error.
        resume: Continue from the run's last checkpoint. Settings that you leave out are read from
            the run. The others, the data and the loss must be the same.
        overwrite: Replace a run that is already in `out`, once the new one has finished.
        tensorboard: Also write logs for TensorBoard.
        score_test: Score the test split at the end. Turn it off while choosing settings.

    Returns:
        The finished run. Across machines, every worker returns once the chief has written it.
    """
    settings, folder = settings or Settings(), Path(out)
    if resume and overwrite:
        raise InputError("Choose one of `resume` and `overwrite`.")
    if tensorboard:
        require_extra("tensorboard")

    def check_folder() -> Run | None:
        choices = ", or use `resume=True` or `overwrite=True`"
        writing.check_destination(folder, run.RECORD, resume or overwrite, choices)
        return writing.latest_run(folder)

    if (earlier := check_folder()) and resume:
        settings = settings.continuing(earlier.settings)
        dataset = load_for(data, settings, earlier.schema)
        writing.check_same_data(folder, earlier.record, dataset.fingerprint)
        dataset = dataset.with_hierarchy(earlier.schema.hierarchy)
        # A record may have values for options that had no effect.
        stored, wanted = earlier.settings, settings.to_json()
        unused = inapplicable(settings, dataset)
        settings = settings.without(name for name in unused if stored.get(name) == wanted[name])
    else:
        refuse_unused(settings, of_other_heads(head_name(settings)))  # Before any data is read.
        dataset = load_for(data, settings)
    listed = callbacks if isinstance(callbacks, Sequence) else [callbacks] if callbacks else []
    trainer = prepare(dataset, settings, listed, loss)
    job, devices, record = trainer.job, trainer.job.devices, _record(dataset, trainer.job)
    shared = [record["data"]["fingerprint"], record["settings"], record["schema"]["hierarchy"]]
    if not devices.agree(zlib.crc32(json.dumps(shared).encode())):
        raise InputError("The workers were given different data or settings.")

    with ExitStack() as stack:
        if devices.is_chief:
            stack.enter_context(writing.locked(folder))
            earlier = check_folder()  # Another process may have written here since the first look.
        step, work = 0, folder
        if resumed := earlier if resume else None:
            writing.check_same(folder, resumed.record, record, inapplicable(settings, dataset))
            if resumed.finished:
                note(f"{folder} has already finished.")
                return Run(folder)
            step = trainer.restore(resumed.path / run.CHECKPOINT)
        if devices.is_chief and earlier and (overwrite or earlier.path != folder):
            work = stack.enter_context(writing.replacing(folder, resume))
        if devices.is_chief and not resumed:
            files.write_json(work / run.RECORD, record)
        if not devices.agree(step):
            raise InputError(f"The workers see different checkpoints. They must share {folder}.")

        describe_data(job.data)
        suggest_pretrained(job.data, job.settings.backbone)
        note(trainer.plan())
        result = trainer.train(work if devices.is_chief else None, tensorboard)
        wants_last_rows = score_test and job.settings.last_rows
        more = score_last_rows(dataset, settings, loss) if wants_last_rows else {}
        if devices.is_chief:
            finish(work, job, result, score_test, more)
    devices.agree(0)
    return Run(folder)


def _record(dataset: Dataset, job: Job) -> dict[str, Any]:
    from keras_softtree.trainers.targets import describe_loss

    record = writing.describe(dataset, job.data.schema, job.settings.to_json())
    return record if job.loss is None else record | {"loss": describe_loss(job.loss)}

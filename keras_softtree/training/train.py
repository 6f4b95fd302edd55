"""The one training function."""

import json
import os
import time
import zlib
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import keras

from keras_softtree import files
from keras_softtree.columns import with_columns
from keras_softtree.data import Dataset, Schema, load_dataset
from keras_softtree.data.loading import Data
from keras_softtree.errors import InputError, listing
from keras_softtree.extras import require_extra
from keras_softtree.progress import note
from keras_softtree.runs import Run, run, writing
from keras_softtree.scoring import KerasPredictor, running_score, score
from keras_softtree.training import building, checkpoint, recipes, stopping
from keras_softtree.training.classic import Grower
from keras_softtree.training.devices import Devices, choose_devices
from keras_softtree.training.history import draw_curves, write_history
from keras_softtree.training.learner import Learner
from keras_softtree.training.loop import run_epochs
from keras_softtree.training.settings import Settings

Job: TypeAlias = Learner | Grower


def train(
    data: Data | Dataset,
    out: str | os.PathLike[str],
    settings: Settings | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    tensorboard: bool = False,
    score_test: bool = True,
) -> Run:
    """Train a model on DATA, and write it to a run folder.

    Nothing is written until the settings, the data and the model have all been checked. Python's,
    NumPy's and Keras's global random generators are seeded with `settings.seed`.

    Args:
        data: A TFDS name, a path, arrays named as in an `.npz`, a DataFrame, a loaded `Dataset`,
            or None for the bundled digits.
        out: The run folder.
        settings: What to train, and how.
        resume: Go on from the run's last checkpoint. The data and settings must be the same, and
            what the recipe chose for the run stands.
        overwrite: Replace a run that is already in `out`, once the new one has finished.
        tensorboard: Also write logs for TensorBoard.
        score_test: Score the test split at the end. Turn it off while choosing settings.

    Returns:
        The finished run. Across machines, every worker returns once the chief has written it.
    """
    settings, folder = settings or Settings(), Path(out)
    if resume and overwrite:
        raise InputError("Choose one of resume and overwrite.")
    if tensorboard:
        require_extra("tensorboard")
    devices = choose_devices(settings.replicas)

    def check_folder() -> Run | None:
        choices = ", or use --resume or --overwrite"
        writing.check_destination(folder, run.RECORD, resume or overwrite, choices)
        return writing.latest_run(folder)

    schema = None
    if (earlier := check_folder()) and resume:
        settings, schema = recipes.as_chosen_before(settings, earlier.settings), earlier.schema
    dataset = data if isinstance(data, Dataset) else load_for(data, settings, schema)
    job = prepare(dataset, settings, devices)
    record = writing.describe(dataset, job.data.schema, job.settings.to_json())
    if not devices.agree(
        zlib.crc32(json.dumps([record["data"]["fingerprint"], record["settings"]]).encode())
    ):
        raise InputError("The workers were given different data or settings.")

    with ExitStack() as stack:
        if devices.is_chief:
            stack.enter_context(writing.locked(folder))
            earlier = check_folder()  # Another process may have written here since the first look.
        position, work = checkpoint.Position(), folder
        if resumed := earlier if resume else None:
            writing.check_same(folder, resumed.record, record)
            if resumed.finished:
                note(f"{folder} has already finished.")
                return Run(folder)
            if isinstance(job, Learner):
                position = checkpoint.restore(resumed.path / run.CHECKPOINT, job.variables)
        if devices.is_chief and earlier and (overwrite or earlier.path != folder):
            work = stack.enter_context(writing.replacing(folder, resume))
        if devices.is_chief and not resumed:
            files.write_json(work / run.RECORD, record)
        if not devices.agree(position.step):
            raise InputError(f"The workers see different checkpoints. They must share {folder}.")

        _announce(job, position.step)
        model = fit(job, position, work if devices.is_chief else None, tensorboard)
        if devices.is_chief:
            _finish(work, job, model, position, score_test)
    devices.agree(0)
    return Run(folder)


def load_for(data: Data, settings: Settings, resumed: Schema | None = None) -> Dataset:
    """Load DATA as these settings need it and, to resume a run, as that run read it."""
    return load_dataset(
        data,
        regression=None if settings.task is None else settings.regression,
        image_shape=building.backbone_input_shape(settings),
        target=settings.target,
        categorical=settings.categorical,
        ignore=settings.ignore,
        jpeg_draft=resumed is None or resumed.jpeg_draft,
    )


def split_for_validation(dataset: Dataset, settings: Settings) -> Dataset:
    """The data as a run with these resolved settings sees it."""
    count = recipes.validation_rows(settings, len(dataset.train))
    return dataset.for_training(count, settings.seed)


def prepare(dataset: Dataset, settings: Settings, devices: Devices) -> Job:
    """The first half of `train`: choose the open settings, and check that they can be trained."""
    settings = recipes.resolve(settings, dataset, devices.replicas)
    data = split_for_validation(dataset, settings)
    if not data.validation:
        settings = replace(settings, patience=0)
    return Grower(settings, data) if settings.classic else Learner(settings, data, devices)


def fit(
    job: Job, position: checkpoint.Position, folder: Path | None = None, tensorboard: bool = False
) -> keras.Model:
    """The second half. For a table, the model that it returns takes codes."""
    if isinstance(job, Learner):
        run_epochs(job, position, folder, tensorboard)
        return job.result()
    began = time.monotonic()
    model = job.grow()
    position.seconds = time.monotonic() - began
    return model


def _announce(job: Job, step: int) -> None:
    data, schema, settings = job.data, job.data.schema, job.settings
    kind = f"{schema.outputs:,} classes" if schema.class_names else "regression"
    shape = "x".join(map(str, schema.input_shape)) + (" columns" if schema.columns else "")
    note(
        f"{data.source}: {len(data.train):,} training, {len(data.validation or ()):,} validation "
        f"and {len(data.test or ()):,} test rows of {shape}; {kind}."
    )
    for title, names in (
        ("Numbers", [c.name for c in schema.columns or () if c.categories is None]),
        ("Categories", [c.name for c in schema.columns or () if c.categories]),
        (
            "Of no use, as no text repeats",
            [c.name for c in schema.columns or () if c.categories == ()],
        ),
    ):
        if names:
            note(f"{title}: {listing(names, 20)}.")
    if isinstance(job, Grower):
        note(f"Growing {settings.head}.")
        return
    at_most = "up to " if settings.patience else ""
    replicas = f" on {settings.replicas} replicas" if settings.replicas > 1 else ""
    note(
        f"Training {job.model().count_params():,} weights for {at_most}"
        f"{settings.epochs} epochs in "
        f"batches of {settings.batch_size}{replicas}{f', from step {step:,}' if step else ''}."
    )


def _finish(
    folder: Path, job: Job, model: keras.Model, position: checkpoint.Position, score_test: bool
) -> None:
    data, history = job.data, position.history
    splits = {"validation": data.validation, "test": data.test if score_test else None}

    def scores(predictor: KerasPredictor) -> dict[str, Any]:
        return {name: score(predictor, split) for name, split in splits.items() if split}

    predictor = KerasPredictor(model, data.schema)
    metrics: dict[str, Any] = scores(predictor)
    metrics |= {"weights": model.count_params(), "seconds": position.seconds}
    if isinstance(job, Grower):
        row = {"epoch": 1, **running_score(predictor, data.train.sample(20_000))}
        validation = metrics.get("validation", {})
        row |= {f"validation_{k}": v for k, v in validation.items() if k in row}
        history = [{k: v for k, v in row.items() if not k.endswith("rows")}]
        write_history(folder, history, tensorboard=False)
    elif job.source is not None:
        metrics["before_training"] = scores(KerasPredictor(job.source, data.schema, "hard"))
    if job.settings.patience and data.validation:
        metrics["kept_epoch"] = stopping.kept_epoch(history, len(data.validation))
        note(f"Kept the weights of epoch {metrics['kept_epoch']}.")
    draw_curves(folder, history)
    writing.finish(folder, with_columns(model, data.schema.columns), metrics)

"""The one training function."""

import json
import os
import zlib
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from keras_softtree.data import Dataset, Split, load_dataset
from keras_softtree.data.loading import Data
from keras_softtree.errors import InputError
from keras_softtree.progress import note
from keras_softtree.runs import Run, run, writing
from keras_softtree.scoring import KerasPredictor, score
from keras_softtree.scoring.predictor import require_tensorflow
from keras_softtree.training import building, checkpoint, recipes
from keras_softtree.training.devices import choose_devices
from keras_softtree.training.history import draw_curves
from keras_softtree.training.learner import Learner
from keras_softtree.training.loop import run_epochs
from keras_softtree.training.settings import Settings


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
        data: A TFDS name, a path, arrays named as in an `.npz`, a loaded `Dataset`, or None for
            the bundled digits.
        out: The run folder.
        settings: What to train, and how.
        resume: Go on from the run's last checkpoint. The data and settings must be the same.
        overwrite: Replace a run that is already in `out`.
        tensorboard: Also write logs for TensorBoard.
        score_test: Score the test split at the end. Turn it off while choosing settings.

    Returns:
        The finished run. Across machines, every worker returns once the chief has written it.
    """
    require_tensorflow()
    settings, folder = settings or Settings(), Path(out)
    if resume and overwrite:
        raise InputError("Choose one of resume and overwrite.")
    devices = choose_devices(settings.replicas)

    def check_folder() -> None:
        choices = ", or use --resume or --overwrite"
        writing.check_destination(folder, run.RECORD, resume or overwrite, choices)
        if (folder / run.RECORD).exists():
            Run(folder)  # Only a run of ours may be replaced.

    check_folder()
    dataset = data if isinstance(data, Dataset) else load_for(data, settings)
    settings = recipes.resolve(settings, dataset, devices.replicas)
    rows, validation = split_for_validation(dataset, settings)
    record = writing.describe(dataset, settings.to_json())
    learner = Learner(settings, dataset.schema, rows, devices)
    if not devices.agree(
        zlib.crc32(json.dumps([dataset.fingerprint, record["settings"]]).encode())
    ):
        raise InputError("The workers were given different data or settings.")

    with writing.locked(folder) if devices.is_chief else nullcontext():
        position = checkpoint.Position()
        if resume and (folder / run.RECORD).exists():
            earlier = Run(folder)
            writing.check_same(folder, earlier.record, record)
            if earlier.finished:
                note(f"{folder} has already finished.")
                return earlier
            position = checkpoint.restore(folder / run.CHECKPOINT, learner.variables)
        elif devices.is_chief:
            check_folder()  # Another process may have finished a run here since the first look.
            writing.start(folder, record)
        if not devices.agree(position.step):
            raise InputError(f"The workers see different checkpoints. They must share {folder}.")

        _announce(dataset, learner, rows, validation, position.step)
        if devices.is_chief:
            run_epochs(learner, position, validation, folder, tensorboard)
            draw_curves(folder, position.history)
            metrics = _final_metrics(learner, validation, dataset.test if score_test else None)
            writing.finish(folder, learner.model(), {**metrics, "seconds": position.seconds})
        else:
            run_epochs(learner, position, None, None, tensorboard=False)
        devices.agree(0)
    return Run(folder)


def load_for(data: Data, settings: Settings) -> Dataset:
    """Load DATA as these settings need it."""
    shape = building.backbone_input_shape(settings)
    return load_dataset(data, regression=settings.regression, image_shape=shape)


def split_for_validation(dataset: Dataset, settings: Settings) -> tuple[Split, Split | None]:
    """The rows to train on and those to validate on, under resolved settings."""
    count = recipes.validation_rows(settings, len(dataset.train))
    rows, held = dataset.train.hold_out(count, settings.seed)
    return rows, held or dataset.validation


def _announce(
    dataset: Dataset, learner: Learner, rows: Split, validation: Split | None, step: int
) -> None:
    schema, settings = dataset.schema, learner.settings
    kind = f"{schema.outputs:,} classes" if schema.class_names else "regression"
    shape = "x".join(map(str, schema.input_shape))
    note(
        f"{dataset.source}: {len(rows):,} training, {len(validation or ()):,} validation and "
        f"{len(dataset.test or ()):,} test rows of {shape}; {kind}."
    )
    replicas = f" on {settings.replicas} replicas" if settings.replicas > 1 else ""
    note(
        f"Training {learner.model().count_params():,} weights for {settings.epochs} epochs in "
        f"batches of {settings.batch_size}{replicas}{f', from step {step:,}' if step else ''}."
    )


def _final_metrics(
    learner: Learner, validation: Split | None, test: Split | None
) -> dict[str, Any]:
    model = learner.model()
    predictor = KerasPredictor(model, learner.schema)
    splits = {"validation": validation, "test": test}
    metrics = {name: score(predictor, split) for name, split in splits.items() if split}
    return {**metrics, "weights": model.count_params()}

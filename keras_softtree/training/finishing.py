"""From a trained model to a finished run: its threshold, its figures and its files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_softtree import files
from keras_softtree.data import Dataset, Schema
from keras_softtree.data.known_rows import KnownRows
from keras_softtree.errors import InputError
from keras_softtree.heads import head_named
from keras_softtree.progress import bars_only, note
from keras_softtree.runs import run, writing
from keras_softtree.scoring import Predictor, score
from keras_softtree.scoring.leaves import leaf_figures
from keras_softtree.scoring.predictor import WithSchema, outputs_for
from keras_softtree.scoring.threshold import choose_threshold
from keras_softtree.settings import Settings
from keras_softtree.trainers.trainer import Job, TrainingResult
from keras_softtree.training.dividing import with_last_rows_as_test
from keras_softtree.training.preparing import prepare


def finish(
    folder: Path, job: Job, result: TrainingResult, score_test: bool, more: dict[str, Any]
) -> None:
    """Write the rest of the run. `more` goes into its metrics."""
    from keras_softtree.layers.column_codes import with_columns
    from keras_softtree.scoring.keras_predictor import KerasPredictor
    from keras_softtree.trainers.history import draw_curves

    data, predictor = job.data, _predictor(job, result)
    schema, validation = predictor.schema, data.validation
    if validation and job.settings.class_weight == "balanced":  # Those weights are for training.
        validation = replace(validation, weights=None)
    splits = {"validation": validation, "test": data.test if score_test else None}

    def scores(predictor: Predictor) -> dict[str, Any]:
        return {
            name: score(predictor, result.for_predictor(split))
            for name, split in splits.items()
            if split
        }

    metrics = scores(predictor) | more
    metrics |= {"weights": result.model.count_params(), "seconds": result.seconds}
    if head_named(job.settings.head).has_rules:
        held = "test" if splits["test"] else "validation"
        metrics["leaves"] = leaf_figures(predictor, {"training": data.train, held: splits[held]})
    if result.before_training is not None:
        start = KerasPredictor(result.before_training, data.schema, "hard")
        metrics["before_training"] = scores(start)
    if result.kept_epoch is not None:
        metrics["kept_epoch"] = result.kept_epoch
    if result.kept_epoch:
        note(f"Kept the weights of epoch {result.kept_epoch}.")
    if schema.threshold is not None:
        note(f"The model predicts {schema.threshold_in_words(_rarer(data))}.")
    record = run.Run(folder).record
    record["schema"]["threshold"] = schema.threshold
    files.write_json(folder / run.RECORD, record | {"format_version": run.FORMAT_VERSION})
    if "loss" in result.history[0]:  # Classic trees are grown in one step.
        draw_curves(folder, result.history)
    KnownRows.of(data).save(folder / run.ROWS)
    writing.finish(folder, with_columns(result.model, schema), metrics)


def score_last_rows(dataset: Dataset, settings: Settings, loss: Any = None) -> dict[str, Any]:
    """The figures of a second model on the table's last rows, which it was trained without."""
    data = with_last_rows_as_test(dataset)
    column = dataset.order and dataset.order.column
    why = f"The rows are in order, as '{column}' shows. " if column else ""
    note(
        f"{why}Training once more, without the last {len(data.test or ()):,} rows, to score those."
    )
    try:
        with bars_only():
            trainer = prepare(data, settings.without(["test_fraction", "last_rows"]), loss=loss)
            result = trainer.train()
    except InputError as error:  # The first model is trained, and must not be lost over this.
        note(f"The last rows were not scored. Without them: {error}")
        return {}
    if not (trainer.job.devices.is_chief and (last := trainer.job.data.test)):
        return {}
    return {"last_rows": score(_predictor(trainer.job, result), last) | {"ordered_by": column}}


def _predictor(job: Job, result: TrainingResult) -> Predictor:
    """The model, with the threshold that was asked for or that the validation rows choose."""
    from keras_softtree.scoring.keras_predictor import KerasPredictor

    data, asked = job.data, job.settings.threshold
    predictor = result.predictor or KerasPredictor(result.model, data.schema)
    if asked == "none":
        return predictor
    rare, threshold = _rarer(data), None if isinstance(asked, str) else asked
    if asked == "auto" and data.validation:
        scores = outputs_for(predictor, result.for_predictor(data.validation))[:, rare]
        is_balanced = job.settings.class_weight == "balanced"
        threshold = choose_threshold(scores, data.validation.targets == rare, is_balanced)
        if threshold and threshold > 0.5 and not is_balanced:  # The rare class needs no handicap.
            threshold = None
    if threshold is None:
        return predictor
    schema: Schema = replace(data.schema, threshold=threshold if rare else 1 - threshold)
    return WithSchema(schema, predictor)


def _rarer(data: Dataset) -> int:
    first, second = np.bincount(data.train.targets, minlength=2)
    return int(second <= first)

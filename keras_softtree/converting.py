"""What `softtree convert` does: a trained dense classifier becomes a run with a class tree."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_softtree.conversion.dense import convert_dense
from keras_softtree.data import Dataset
from keras_softtree.data.loading import Data, load_to_convert
from keras_softtree.errors import InputError
from keras_softtree.layers.column_codes import with_columns
from keras_softtree.models.loaded import in_float32
from keras_softtree.opening import ModelSource, keras_model_of, known_rows, load_model, predictor_of
from keras_softtree.runs import Run, run, writing
from keras_softtree.runtime import without_tf32
from keras_softtree.scoring import Predictor, score
from keras_softtree.scoring.keras_predictor import KerasPredictor
from keras_softtree.scoring.predictor import outputs_for
from keras_softtree.settings import Settings

_CHECKED_ROWS = 2000


@without_tf32()
def convert(
    model: ModelSource,
    data: Data,
    out: str | os.PathLike[str],
    *,
    hierarchy: Any = None,
    class_names: Sequence[str] | None = None,
    white: float | None = None,
    target: str | None = None,
) -> Run:
    """Write a run with the same probabilities as `model`, whose head is a pooled class tree.

    Args:
        model: A `.keras` file, a run or a Keras model, as for `from_dense`. Outputs that are not
            probabilities are taken for logits.
        data: As for `train`. Its training split gives the hierarchy, and any test split is scored.
        out: The new run folder.
        hierarchy: A JSON file of nested class names, or the same as lists.
        class_names: For a Keras model, the names of its classes. By default DATA's, if it has any.
        white: As for `evaluate`.
        target: As for `evaluate`.
    """
    folder, settings = Path(out), Settings(head="class-tree", gates="pooled", hierarchy=hierarchy)
    writing.check_destination(folder, run.RECORD, reuse=False, choices="")
    loaded = load_model(model, class_names, white, target, assume_logits=True)
    if not (schema := loaded.flat_schema()).is_classification:
        raise InputError("Only a classifier can become a class tree, and this is for regression.")
    dataset = load_to_convert(data, schema)
    if dataset.schema.class_names != schema.class_names and not dataset.schema.numbered_classes:
        _check_order(predictor_of(loaded), dataset)
    asked = None if isinstance(settings.hierarchy, str) else settings.hierarchy
    with in_float32(loaded.model):
        converted = convert_dense(
            loaded.model, dataset.train.batches(), asked, dataset.schema.class_names
        )
        schema = replace(dataset.schema, hierarchy=converted.layers[-1].groups)
        metrics: dict[str, Any] = {"weights": converted.count_params()}
        if dataset.test:
            metrics["test"] = score(KerasPredictor(converted, schema), dataset.test)
        record = writing.describe(dataset, schema, settings.to_json()) | {"converted": True}
        with writing.new_run(folder, record) as draft:
            if known := known_rows(model):
                known.save(draft / run.ROWS)
            writing.finish(draft, with_columns(converted, schema), metrics)
            keras_model_of(draft)  # A model in memory may hold code, with which no run would load.
    return Run(folder)


def _check_order(predictor: Predictor, dataset: Dataset) -> None:
    """Names of folders and text labels are sorted, as Keras does. The model must bear that out."""
    rows, names = dataset.train.sample(_CHECKED_ROWS), dataset.schema.class_names or ()
    predicted = outputs_for(predictor, rows).argmax(axis=1)
    for number in np.unique(predicted):
        counts = np.bincount(rows.targets[predicted == number], minlength=len(names))
        if counts.max() > 4 * counts[number] + 2 and counts.max() > counts.sum() / 2:
            raise InputError(
                f"In sorted order, class {number} is '{names[number]}', but the model mostly gives "
                f"it to '{names[counts.argmax()]}'. Give the model's own order with `class_names`."
            )

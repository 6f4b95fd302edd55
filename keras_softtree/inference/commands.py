"""What `softtree evaluate` and `softtree predict` do."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from keras_softtree.data import load_inputs, load_split
from keras_softtree.data.loading import Data
from keras_softtree.errors import InputError, check_integer
from keras_softtree.export.runtimes import ExportedPredictor, is_export
from keras_softtree.runs import Run
from keras_softtree.scoring import Answers, KerasPredictor, Predictor, score
from keras_softtree.scoring.runtime import require_tensorflow


class _CheckedPredictor:
    """Refuses batches with NaN, from which convolutions and hard gates can make an answer."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self.schema = predictor, predictor.schema

    def __call__(self, inputs: np.ndarray) -> Answers:
        if self.schema.columns is None and not np.isfinite(inputs).all():
            raise InputError("The inputs have NaN or infinite values.")
        return self._predictor(inputs)


def open_model(path: str | os.PathLike[str], routing: str | None = None) -> Predictor:
    """Open a run folder, a SavedModel or a `.tflite` file."""
    if is_export(Path(path)):
        if routing is not None:
            raise InputError("An export keeps the routing that it was made with. Export it again.")
        return _CheckedPredictor(ExportedPredictor(Path(path)))
    require_tensorflow()
    run = Run(path)
    return _CheckedPredictor(KerasPredictor(run.model, run.schema, routing))


def evaluate(
    model: str | os.PathLike[str], data: Data, *, routing: str | None = None
) -> dict[str, Any]:
    """Score a stored model on DATA's test split, or on all of DATA if it has none."""
    predictor = open_model(model, routing)
    return score(predictor, load_split(data, predictor.schema))


def predict(
    model: str | os.PathLike[str], data: Data, *, top: int = 1, routing: str | None = None
) -> Iterator[dict[str, Any]]:
    """Yield a row for each input: its name, and the `top` classes with their probabilities."""
    check_integer("top", top, 1)
    predictor = open_model(model, routing)
    split, classes = load_inputs(data, predictor.schema), predictor.schema.class_names
    outputs = (row for inputs, _ in split.batches() for row in predictor(inputs).outputs)
    return (
        {"input": split.name(index), **_columns(row, classes, top)}
        for index, row in enumerate(outputs)
    )


def _columns(outputs: np.ndarray, classes: tuple[str, ...] | None, top: int) -> dict[str, Any]:
    def numbered(name: str, rank: int) -> str:
        return f"{name}_{rank + 1}" if rank else name

    if classes is None:
        return {numbered("prediction", i): float(f"{v:.7g}") for i, v in enumerate(outputs)}
    columns: dict[str, Any] = {}
    for rank, number in enumerate(np.argsort(-outputs, kind="stable")[:top]):
        columns[numbered("prediction", rank)] = classes[number]
        columns[numbered("probability", rank)] = round(float(outputs[number]), 6)
    return columns

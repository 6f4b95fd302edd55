"""Evaluating and predicting with a run, a `.keras` file, an export or a Keras model."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from keras_softtree.data import Schema, load_inputs, load_split
from keras_softtree.data.loading import Data
from keras_softtree.errors import InputError, check_integer
from keras_softtree.opening import ModelSource, open_predictor
from keras_softtree.scoring import Answers, Predictor, score
from keras_softtree.scoring.groups import groups_of
from keras_softtree.trees.questions import Questions


class _CheckedPredictor(NamedTuple):
    """Refuses batches with NaN, from which convolutions and hard gates can make an answer."""

    schema: Schema
    predictor: Predictor

    def __call__(self, inputs: np.ndarray) -> Answers:
        if not self.schema.is_table and not np.isfinite(inputs).all():
            raise InputError("The inputs have NaN or infinite values.")
        return self.predictor(inputs)


def open_model(path: ModelSource, routing: str | None = None) -> Predictor:
    """Open a run folder, a `.keras` file or an export, as a function of a batch."""
    predictor = open_predictor(path, routing)
    return _CheckedPredictor(predictor.schema, predictor)


def evaluate(
    model: ModelSource,
    data: Data,
    *,
    routing: str | None = None,
    min_probability: float | None = None,
    class_names: Sequence[str] | None = None,
    white: float | None = None,
    target: str | None = None,
) -> dict[str, Any]:
    """Score a model on DATA's test split, or on all of DATA if it has none.

    Args:
        model: A run folder, a `.keras` file, an export or a Keras model.
        data: As for `train`.
        routing: `"soft"` or `"hard"`. By default, as the model is set.
        min_probability: Also score the groups that `predict` would answer with.
        class_names: For a plain Keras model, the names of its classes. By default, their numbers.
        white: For a plain Keras model, the value of a white pixel. Image files need it.
        target: For a plain Keras model that takes a table, the column that it predicts.
    """
    predictor = open_predictor(model, routing, class_names, white, target)
    if min_probability is not None:
        groups_of(predictor.schema, min_probability)  # Before the data is read.
    return score(predictor, load_split(data, predictor.schema), min_probability)


def predict(
    model: ModelSource,
    data: Data,
    *,
    top: int = 1,
    min_probability: float | None = None,
    routing: str | None = None,
    class_names: Sequence[str] | None = None,
    white: float | None = None,
) -> Iterator[dict[str, Any]]:
    """Yield a row for each input: its name, and the `top` classes with their probabilities.

    With `min_probability`, the prediction is the smallest group of the model's hierarchy that is
    that likely, and `classes` says how many it holds. The other arguments are as for `evaluate`.
    """
    check_integer("top", top, 1)
    if min_probability is not None and top > 1:
        raise InputError("Choose one of `top` and `min_probability`.")
    predictor = open_predictor(model, routing, class_names, white)
    if min_probability is None:
        answer = partial(_likeliest, predictor.schema.class_names, top)
    else:
        answer = partial(_groups, groups_of(predictor.schema, min_probability), min_probability)
    split = load_inputs(data, predictor.schema)
    rows = (row for inputs, _ in split.batches() for row in answer(predictor(inputs).outputs))
    return ({"input": split.name(index), **row} for index, row in enumerate(rows))


def _groups(questions: Questions, least: float, outputs: np.ndarray) -> Iterator[dict[str, Any]]:
    nodes = questions.hierarchy.shape.nodes
    for place, chance in zip(*questions.likely_groups(outputs, least), strict=True):
        yield {
            "prediction": questions.title(nodes[place]),
            "probability": round(float(chance), 6),
            "classes": len(questions.hierarchy.classes_at(nodes[place])),
        }


def _likeliest(
    classes: tuple[str, ...] | None, top: int, outputs: np.ndarray
) -> Iterator[dict[str, Any]]:
    return (_columns(row, classes, top) for row in outputs)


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

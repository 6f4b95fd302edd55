"""Evaluating and predicting with a run, a `.keras` file, an export or a Keras model."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from keras_softtree.columns import distinct
from keras_softtree.data import Schema, Split, load_inputs
from keras_softtree.data.dataset import batch_rows
from keras_softtree.data.loading import Data
from keras_softtree.data.source import is_table
from keras_softtree.errors import InputError, check_integer
from keras_softtree.opening import ModelSource, load_to_score, open_predictor
from keras_softtree.scoring import Answers, Predictor, score
from keras_softtree.scoring.groups import groups_of
from keras_softtree.scoring.predictor import WithSchema
from keras_softtree.trees.questions import Questions

Columns: TypeAlias = dict[str, list[Any]]


def open_model(path: ModelSource, routing: str | None = None) -> Predictor:
    """Open a run folder, a `.keras` file or an export, as a function of a batch."""
    predictor = open_predictor(path, routing)

    def checked(inputs: np.ndarray) -> Answers:
        """Convolutions and hard gates can make an answer from NaN."""
        if not predictor.schema.is_table and not np.isfinite(inputs).all():
            raise InputError("The inputs have NaN or infinite values.")
        return predictor(inputs)

    return WithSchema(predictor.schema, checked)


def evaluate(
    model: ModelSource,
    data: Data,
    *,
    all_rows: bool = False,
    routing: str | None = None,
    min_probability: float | None = None,
    class_names: Sequence[str] | None = None,
    white: float | None = None,
    target: str | None = None,
) -> dict[str, Any]:
    """Score a model on DATA's test split, or on all of DATA if it has none.

    A run leaves out the rows that it was trained or validated on. If that leaves none, it scores
    its validation rows, and `figures["split"]` says so.

    Args:
        model: A run folder, a `.keras` file, an export or a Keras model.
        data: As for `train`.
        all_rows: Score a run's training rows too.
        routing: `"soft"` or `"hard"`. By default, as the model is set.
        min_probability: Also score the groups that `predict` would answer with.
        class_names: For a plain Keras model, the names of its classes. By default, their numbers.
        white: For a plain Keras model, the value of a white pixel. Image files need it.
        target: For a plain Keras model that takes a table, the column that it predicts.
    """
    predictor = open_predictor(model, routing, class_names, white, target)
    if min_probability is not None:
        groups_of(predictor.schema, min_probability)  # Before the data is read.
    split = load_to_score(model, data, predictor.schema, all_rows)
    if split.role == "training" and not all_rows:
        raise InputError(
            "The model was trained on all of these rows, so they cannot test it. Give other rows "
            "or, to score these anyway, use `all_rows=True`."
        )
    return score(predictor, split, min_probability)


def predict(
    model: ModelSource,
    data: Data,
    *,
    top: int = 1,
    probabilities: bool = False,
    keep: Sequence[str] = (),
    min_probability: float | None = None,
    routing: str | None = None,
    class_names: Sequence[str] | None = None,
    white: float | None = None,
) -> Iterator[dict[str, Any]]:
    """Yield a row for each input, in order: its name, and the prediction with its probability.

    Args:
        top: How many classes to give, the predicted one first.
        probabilities: Also give each class's probability, as `probability_CLASS`.
        keep: Columns of a table to copy into the result, such as an identifier.
        min_probability: Predict the smallest group of the model's hierarchy that is this likely.
            `classes` says how many it holds.

    The other arguments are as for `evaluate`.
    """
    check_integer("top", top, 1)
    if top > 1 and (probabilities or min_probability is not None):
        other = "probabilities" if probabilities else "min_probability"
        raise InputError(f"Choose one of `top` and `{other}`.")
    predictor = open_predictor(model, routing, class_names, white)
    schema, classes = predictor.schema, predictor.schema.class_names
    if probabilities and classes is None:
        raise InputError("`probabilities` does not apply to regression.")
    if min_probability is not None:
        answer = partial(_groups, groups_of(schema, min_probability), min_probability)
    else:
        answer = partial(_values, schema) if classes is None else partial(_likeliest, schema, top)
    split, kept = _inputs(data, schema, [keep] if isinstance(keep, str) else keep)

    def rows() -> Iterator[dict[str, Any]]:
        start = 0
        for inputs, _ in split.batches(batch_rows(schema)):
            outputs, own = predictor(inputs).outputs, slice(start, start := start + len(inputs))
            columns = answer(outputs)
            if classes and probabilities:
                names = distinct(f"probability_{name}" for name in classes)
                columns |= zip(names, _rounded(outputs.T), strict=True)
            names = distinct(["input", *columns, *kept])[1 + len(columns) :]
            copied = {name: cells[own] for name, cells in zip(names, kept.values(), strict=True)}
            columns = (
                {"input": list(map(split.name, range(own.start, own.stop)))} | copied | columns
            )
            yield from (
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            )

    return rows()


def _inputs(data: Data, schema: Schema, keep: Sequence[str]) -> tuple[Split, Columns]:
    if not keep:
        return load_inputs(data, schema), {}
    if not (schema.is_table and is_table(data)):
        raise InputError("`keep` applies only to a table, and a model that takes one.")
    from keras_softtree.data.tables import loading as tables

    table = tables.open_for(data, schema, keep)
    return tables.load_table_rows(table, schema, labelled=False), tables.cells_as_text(table, keep)


def _groups(questions: Questions, least: float, outputs: np.ndarray) -> Columns:
    places, chances = questions.likely_groups(outputs, least)
    nodes = [questions.hierarchy.shape.nodes[place] for place in places]
    return {
        "prediction": list(map(questions.title, nodes)),
        "probability": _rounded(chances),
        "classes": [len(questions.hierarchy.classes_at(node)) for node in nodes],
    }


def _values(schema: Schema, outputs: np.ndarray) -> Columns:
    origins = schema.origin or [0.0] * schema.outputs
    return {
        _numbered("prediction", index): [_shortened(value, origin) for value in values.tolist()]
        for index, (values, origin) in enumerate(zip(outputs.T, origins, strict=True))
    }


def _shortened(value: float, origin: float) -> float:
    """To the seven digits that float32 has, counted from any origin."""
    rest = float(f"{value - origin:.7g}")
    return float(f"{origin + rest:.15g}") if origin else rest


def _likeliest(schema: Schema, top: int, outputs: np.ndarray) -> Columns:
    ranked = np.argsort(-schema.class_scores(outputs), axis=1, kind="stable")[:, :top]
    names, columns = np.array(schema.class_names, object), {}
    for rank, numbers in enumerate(ranked.T):
        columns[_numbered("prediction", rank)] = names[numbers].tolist()
        columns[_numbered("probability", rank)] = _rounded(outputs[range(len(outputs)), numbers])
    return columns


def _numbered(name: str, rank: int) -> str:
    return f"{name}_{rank + 1}" if rank else name


def _rounded(probabilities: np.ndarray) -> list[Any]:
    return list(probabilities.astype(np.float64).round(6).tolist())

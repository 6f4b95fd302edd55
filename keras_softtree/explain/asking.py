"""Asking any model why it gave one input its answer."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_softtree.data import load_inputs
from keras_softtree.data.loading import Data, check_scale
from keras_softtree.data.store import RowStore
from keras_softtree.errors import InputError, check_integer
from keras_softtree.explain import page
from keras_softtree.explain.decision import Decision, decide
from keras_softtree.explain.effects import Effects, effects_of
from keras_softtree.explain.tree_model import TreeModel, has_single_tree
from keras_softtree.models.loaded import LoadedModel
from keras_softtree.opening import ModelSource, load_model, predictor_of
from keras_softtree.progress import note
from keras_softtree.rules.changes import smallest_change

_PICTURE_SIDE = 224


def why(
    model: ModelSource,
    data: Data,
    *,
    row: int | None = None,
    out: str | os.PathLike[str] | None = None,
    class_names: Sequence[str] | None = None,
    white: float | None = None,
    evidence: bool = True,
) -> Decision | Effects:
    """Explain the answer for one input, as `explain_input` does.

    Args:
        model: A run folder, a `.keras` file or a Keras model.
        data: An image, or anything else that `predict` takes.
        row: Which input, counted from 0 in the order of `predict`. By default the first.
        out: An HTML page to write, which also shows what moved each gate.
        class_names: As for `describe_tree`.
        white: As for `describe_tree`.
        evidence: False leaves each step's `evidence` empty, unless the page or a table's reasons
            need it. After a large backbone, it takes far longer than all the rest.
    """
    if out is not None:
        page.check_path(Path(out))
    loaded = load_model(model, class_names, white)
    split = load_inputs(data, schema := loaded.flat_schema())
    if row is None and len(split) > 1:
        note(f"This is the first of {len(split):,} inputs. Give a row to see another.")
    row = check_integer("row", row or 0, 0, len(split) - 1)
    found = _explained(loaded, inputs := split.inputs([row])[0], evidence=evidence or bool(out))
    if out is not None:
        pictures = (
            page.Pictures(split, _PICTURE_SIDE) if len(schema.input_shape) in (2, 3) else None
        )
        if isinstance(found, Decision):
            shown, effects = page.decision_view(found, split.name(row), pictures), found.effects
        else:
            shown, effects = page.effects_view(found, inputs, split.name(row), pictures), found
        title = f"Why {found.prediction}?"
        page.write(
            Path(out), "why", title=title, decision=shown, effects=None if pictures else effects
        )
    return found


def explain_input(
    model: ModelSource,
    row: np.ndarray | Mapping[str, Any] | pd.Series,
    *,
    baseline: np.ndarray | float = 0.0,
    class_names: Sequence[str] | None = None,
) -> Decision | Effects:
    """Follow one input down a model's last tree or, for any other head, weigh its parts.

    A class tree is followed to its prediction, so the steps multiply to that probability. Other
    trees are followed along their likelier branches.

    The evidence is the integrated gradient (Sundararajan, Taly and Yan, 2017) of each gate's
    logit. It sums to about the change in that logit from `baseline` to the input. For a table it
    is each column's part of the logit, measured from the mean training row.

    Args:
        model: A run folder, a `.keras` file or a Keras model.
        row: One input, with no batch axis, or a table's cells by column.
        baseline: The input that stands for "nothing": black by default, or say the mean image.
        class_names: For a Keras model, the names of its classes.
    """
    loaded = load_model(model, class_names)
    schema = loaded.flat_schema()
    if isinstance(row, Mapping | pd.Series):
        row = load_inputs(pd.DataFrame([dict(row)]), schema).inputs()[0]
    row = np.asarray(row, np.float32)
    if np.squeeze(row).shape != tuple(size for size in schema.input_shape if size != 1):
        raise InputError(
            f"The model takes rows of shape {schema.input_shape}. Received: {row.shape}."
        )
    row = row.reshape(schema.input_shape)
    if not schema.is_table:
        takes_nan = not loaded.refuses_nan and has_single_tree(loaded) and TreeModel(loaded).terms
        if not (np.isfinite(row).all() or takes_nan):
            raise InputError("The row has NaN or infinite values.")
        check_scale(RowStore.of(row[None]), schema, "the row")
    return _explained(loaded, row, baseline)


def _explained(
    loaded: LoadedModel, row: np.ndarray, baseline: np.ndarray | float = 0.0, evidence: bool = True
) -> Decision | Effects:
    if not has_single_tree(loaded):
        return effects_of(predictor_of(loaded), row, baseline)
    source = TreeModel(loaded)
    effects = effects_of(source.predictor, row) if source.schema.is_table else None
    decision = decide(source, row, baseline if evidence or effects else None)
    change = smallest_change(source.rules, row) if source.rules else None
    return replace(decision, effects=effects, counterfactual=change)

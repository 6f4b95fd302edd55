"""Printing the rules of a model that is one hard tree."""

from collections.abc import Sequence
from dataclasses import replace

from keras_softtree.data.loading import Data
from keras_softtree.errors import InputError, check_choice
from keras_softtree.explain.tree_model import TreeModel, has_single_tree
from keras_softtree.opening import ModelSource, find_model, load_model, load_to_score
from keras_softtree.progress import note
from keras_softtree.rules import FORMATS, written
from keras_softtree.runs import Run
from keras_softtree.scoring.leaves import leaf_figures


def export_rules(
    model: ModelSource,
    format: str = "text",
    data: Data = None,
    *,
    class_names: Sequence[str] | None = None,
    target: str | None = None,
) -> str:
    """The rules that give the model's own answers, each with its rows and its error.

    Args:
        model: A run of the head `rules` or `cart`, its `.keras` file or its Keras model.
        format: `"text"`, `"sql"` for one SQLite expression, or `"python"` for a function.
        data: Rows to count, as `evaluate` picks them. By default, those that the run recorded.
        class_names: For a Keras model, the names of its classes.
        target: For a Keras model with `data`, the column that it predicts.
    """
    check_choice("format", format, FORMATS)
    loaded = load_model(model, class_names, target=target)
    source = TreeModel(loaded) if has_single_tree(loaded) else None
    if source is None or (rules := source.rules) is None:
        raise InputError(
            "No rules give this model's answers: that takes one hard tree with a gate, and no "
            "backbone. Train one with `head='rules'` or `head='cart'`."
        )
    found = find_model(model)
    if data is not None:
        split = load_to_score(model, data, source.schema)
        name = {None: "test", "unchecked": "given"}.get(split.role, split.role) or ""
        figures = leaf_figures(source.predictor, {name: split})
    elif not (figures := found.metrics.get("leaves", {}) if isinstance(found, Run) else {}):
        note("This model has no record of each rule's rows and error. Give it data to count them.")
    return written(replace(rules, figures=figures), format)

"""What `softtree explain` does."""

import os
from collections.abc import Sequence
from pathlib import Path

from keras_softtree.data import load_split
from keras_softtree.data.loading import Data
from keras_softtree.explain import page, report, text
from keras_softtree.explain.description import describe
from keras_softtree.explain.importance import shuffled_columns
from keras_softtree.explain.tree_model import TreeModel, has_single_tree
from keras_softtree.opening import ModelSource, load_model, predictor_of
from keras_softtree.scoring import score


def explain_run(
    path: ModelSource,
    data: Data,
    out: str | os.PathLike[str] | None = None,
    title: str = "Soft tree",
    *,
    class_names: Sequence[str] | None = None,
    white: float | None = None,
    target: str | None = None,
) -> str:
    """Return the tree of a run or a `.keras` file as text and, with `out`, write the report.

    A table's model that is not a single tree gets its feature importance alone. The keywords are
    those of `describe_tree`.
    """
    if out is not None:
        page.check_path(Path(out))
    loaded = load_model(path, class_names, white, target)
    if has_single_tree(loaded) or not (schema := loaded.flat_schema()).is_table:
        tree = describe(TreeModel(loaded), data)
        if out is not None:
            report.write_report(tree, out, title)
        return text.export_text(tree)
    predictor, split = predictor_of(loaded), load_split(data, schema)
    importance = shuffled_columns(predictor, split)
    if out is not None:
        report.write_importance_report(score(predictor, split), importance, out, title)
    return text.importance_text(importance, schema.is_classification)

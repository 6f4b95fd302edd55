"""What `softtree explain` does."""

import os
from collections.abc import Sequence
from pathlib import Path

from keras_softtree.data.loading import Data
from keras_softtree.explain import page, report, text
from keras_softtree.explain.description import describe
from keras_softtree.explain.tree_model import TreeModel, has_single_tree
from keras_softtree.opening import ModelSource, load_model, load_to_score, predictor_of
from keras_softtree.progress import note
from keras_softtree.scoring import cautions, score
from keras_softtree.scoring.importance import shuffled_columns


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
    if has_single_tree(loaded) or not loaded.flat_schema().is_table:
        source = TreeModel(loaded)
        tree = describe(source, load_to_score(path, data, source.schema))
        if out is not None:
            report.write_report(tree, out, title)
        shown, figures = text.export_text(tree), tree.figures
    else:
        predictor = predictor_of(loaded)
        split = load_to_score(path, data, predictor.schema)
        importance, figures = shuffled_columns(predictor, split), score(predictor, split)
        if out is not None:
            report.write_importance_report(figures, importance, out, title)
        shown = text.importance_text(importance, figures)
    if "split" in figures:
        note(cautions(figures)[0])
    return shown

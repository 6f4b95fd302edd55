"""What `softtree explain` does."""

import os
from pathlib import Path

from keras_softtree.data import load_split
from keras_softtree.data.loading import Data
from keras_softtree.explain import report, text
from keras_softtree.explain.description import describe_tree
from keras_softtree.explain.importance import shuffled_columns
from keras_softtree.explain.subject import has_single_tree
from keras_softtree.runs import Run
from keras_softtree.scoring import KerasPredictor, score


def explain_run(
    path: str | os.PathLike[str],
    data: Data,
    out: str | os.PathLike[str] | None = None,
    title: str = "Soft tree",
) -> str:
    """Return a run's tree as text and, with `out`, also write the report.

    A table's model that is not a single tree gets its feature importance alone.
    """
    if out is not None:
        report.check_report_path(Path(out))
    run = Run(path)
    if has_single_tree(run.model) or run.schema.columns is None:
        tree = describe_tree(run, data)
        if out is not None:
            report.write_report(tree, out, title)
        return text.export_text(tree)
    predictor, split = KerasPredictor(run.model, run.schema), load_split(data, run.schema)
    importance = shuffled_columns(predictor, split)
    if out is not None:
        report.write_importance_report(score(predictor, split), importance, out, title)
    return text.importance_text(importance, run.schema.class_names is not None)

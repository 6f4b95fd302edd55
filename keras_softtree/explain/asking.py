"""What `softtree why` does."""

import os
from collections.abc import Sequence
from pathlib import Path

from keras_softtree.data import load_inputs
from keras_softtree.data.loading import Data
from keras_softtree.errors import check_integer
from keras_softtree.explain import page
from keras_softtree.explain.decision import Decision, decide
from keras_softtree.explain.tree_model import TreeModel
from keras_softtree.opening import ModelSource, load_model
from keras_softtree.progress import note

_PICTURE_SIDE = 224


def why(
    model: ModelSource,
    data: Data,
    *,
    row: int | None = None,
    out: str | os.PathLike[str] | None = None,
    class_names: Sequence[str] | None = None,
    white: float | None = None,
) -> Decision:
    """Explain the answer for one input, as `explain_input` does.

    Args:
        model: A run folder, a `.keras` file or a Keras model.
        data: An image, or anything else that `predict` takes.
        row: Which input, counted from 0 in the order of `predict`. By default the first.
        out: An HTML page to write, which also shows what moved each gate.
        class_names: As for `describe_tree`.
        white: As for `describe_tree`.
    """
    if out is not None:
        page.check_path(Path(out))
    source = TreeModel(load_model(model, class_names, white))
    split = load_inputs(data, source.schema)
    if row is None and len(split) > 1:
        note(f"This is the first of {len(split):,} inputs. Give a row to see another.")
    row = check_integer("row", row or 0, 0, len(split) - 1)
    decision = decide(source, split.inputs([row])[0])
    if out is not None:
        pictures = page.Pictures(split, _PICTURE_SIDE) if source.has_images else None
        shown = page.decision_view(decision, split.name(row), pictures)
        page.write(Path(out), "why", title=f"Why {decision.prediction}?", decision=shown)
    return decision

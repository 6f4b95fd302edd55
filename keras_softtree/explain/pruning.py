"""Removing the branches that the data does not use."""

import bisect
import copy
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_softtree.data import Schema, Split, load_split
from keras_softtree.data.dataset import held_out_rows
from keras_softtree.data.known_rows import TRAINING, VALIDATION
from keras_softtree.data.loading import Data, load_validation
from keras_softtree.data.store import RowStore
from keras_softtree.errors import InputError, check_number
from keras_softtree.explain.tree_model import TreeModel
from keras_softtree.layers import TreeLayer
from keras_softtree.layers.column_codes import with_columns
from keras_softtree.opening import ModelSource, find_model, known_rows, load_model, load_to_score
from keras_softtree.progress import note
from keras_softtree.runs import Run, run, writing
from keras_softtree.runtime import without_tf32
from keras_softtree.scoring import Answers, running_score, score
from keras_softtree.scoring.keras_predictor import KerasPredictor

DEFAULT_TOLERANCE = 0.05

_CHOOSING_ROWS = 20_000
_HELD_OUT_SHARE = 0.2
_STANDARD_ERRORS = 2
_SHARPENING = 4
_SINGLE_TRIES = 24
_MOST_PURITY_POINTS_LOST = 0.5


@dataclass(frozen=True, eq=False)
class Pruned:
    """A smaller model. `before` and `after` hold test figures, `leaves`, `depth` and `weights`."""

    model: keras.Model
    before: dict[str, Any]
    after: dict[str, Any]


@without_tf32()
def prune(
    model: ModelSource,
    data: Data,
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    class_names: Sequence[str] | None = None,
    white: float | None = None,
) -> Pruned:
    """Return a copy of a model whose head has lost its least used leaves.

    Leaves are ranked on DATA's training rows. The tolerance must hold there and, with a margin for
    chance, on validation rows. The rows that `evaluate` would score are only scored. If a table
    has none of a run's rows, a fifth of it is set aside for that.

    Args:
        model: A run, a `.keras` file, or a functional or Sequential model that ends in a tree.
        data: As for `train`. Without a validation split, a run is checked on the rows that it held
            out in training, and a Keras model on a fifth of the training split.
        tolerance: The most that the error may rise, under either routing: in points or, for
            regression, in percent of the RMSE.
        class_names: As for `describe_tree`.
        white: As for `describe_tree`.
    """
    check_number("tolerance", tolerance, 0)
    source = TreeModel(load_model(model, class_names, white))
    tree, schema = source.tree, source.schema
    smaller = tree.with_leaves(range(source.shape.num_leaves))  # Refuses a classic tree.
    if not isinstance(source.model, keras.Sequential | keras.Function) or (
        source.model.layers[-1] is not tree
    ):
        raise InputError(
            "Pruning needs a functional or Sequential model whose last layer is a tree."
        )
    test = load_to_score(model, data, schema)
    if tree.groups is None:
        ranking, checking, test = _rows(model, data, schema, test)
        smaller = _smallest_good_tree(source, ranking, checking, tolerance)
    else:
        note("This tree has one leaf for each class, so it keeps them all.")
    shared = keras.models.clone_model(
        source.model, clone_function=lambda layer: smaller if layer is tree else layer
    )
    pruned = copy.deepcopy(shared)
    figures = [_figures(model, source, test) for model in (source.model, pruned)]
    return Pruned(with_columns(pruned, schema), *figures)


def prune_run(
    path: str | os.PathLike[str],
    data: Data,
    out: str | os.PathLike[str],
    *,
    tolerance: float = DEFAULT_TOLERANCE,
) -> Pruned:
    """Prune a run into a new run folder."""
    source, folder = Run(path), Path(out)
    writing.check_destination(folder, run.RECORD, reuse=False, choices="")
    pruned = prune(path, data, tolerance=tolerance)
    with writing.new_run(folder, {**source.record, "pruned": {"tolerance": tolerance}}) as draft:
        writing.copy_files(source.path, draft, (run.HISTORY, run.CURVES, run.ROWS))
        name = pruned.after.get("split", "test")
        writing.finish(draft, pruned.model, {name: pruned.after, "before_pruning": pruned.before})
    return pruned


def _rows(
    model: ModelSource, data: Data, schema: Schema, test: Split
) -> tuple[Split, Split, Split]:
    """The rows that rank the leaves, others to check the result on, and those to score."""
    rows, held = load_split(data, schema, prefer="train"), load_validation(data, schema)
    roles = known.roles(rows, schema) if (known := known_rows(model)) else np.zeros(0)
    if TRAINING in roles:
        own, checked = (rows.subset(roles == role) for role in (TRAINING, VALIDATION))
        rows, held = own, held or checked
    elif schema.is_table and known:
        rows, test = test.hold_out(held_out_rows(_HELD_OUT_SHARE, len(test)), 0)
    if not held:
        settings = found.settings if isinstance(found := find_model(model), Run) else {}
        share = settings.get("validation_fraction") or _HELD_OUT_SHARE
        rows, held = rows.hold_out(held_out_rows(share, len(rows)), settings.get("seed", 0))
    if not (held and test):
        raise InputError("Pruning needs more rows, so that some can check the result.")
    return rows.sample(_CHOOSING_ROWS), held.sample(_CHOOSING_ROWS), test


def _smallest_good_tree(source: TreeModel, rows: Split, held: Split, tolerance: float) -> TreeLayer:
    """Cut as many of the least used leaves as can go, by bisection. Then try others singly."""
    tree, width = source.tree, source.width
    chunks = (source.features(x) for split in (rows, held) for x, _ in split.batches())
    count, targets = len(rows) + len(held), np.concatenate([rows.targets, held.targets])
    seen = Split(RowStore(chunks, count, (width,), np.float32), np.arange(count), targets)
    schema = replace(source.schema, input_shape=(width,), columns=None)

    counts, mass = np.zeros((2, source.shape.num_leaves))
    for features, _ in seen.subset(np.arange(len(rows))).batches():
        counts += np.bincount(tree.leaf_index(features), minlength=len(counts))
        mass += np.sum(tree.leaf_probabilities(features), axis=0)
    least_used = np.lexsort((mass, counts)).tolist()

    def measure(layer: TreeLayer) -> tuple[dict[str, Any], np.ndarray]:
        batches: list[Answers] = []
        predictor = KerasPredictor(layer, schema, "soft", source.loaded.link)
        figures = running_score(predictor, seen, on_batch=batches.append)
        both: list[Any] = [[answers.mixture, answers.one_path] for answers in batches]
        outputs = np.concatenate(both, axis=1)
        return figures, _row_errors(outputs[:, len(rows) :], held)

    before, held_before = measure(tree)

    def good_enough(leaves: list[int]) -> bool:
        after, held_after = measure(tree.with_leaves(leaves))
        return _holds_up(before, after, tolerance) and _holds_up_beyond_chance(
            held_before, held_after, tolerance, not schema.is_classification
        )

    cuts = range(1, len(least_used) - 1)
    kept = least_used[
        bisect.bisect(cuts, False, key=lambda cut: not good_enough(least_used[cut:])) :
    ]
    for leaf in kept[:_SINGLE_TRIES]:
        rest = [other for other in kept if other != leaf]
        if len(rest) >= 2 and good_enough(rest):
            kept = rest
    return tree.with_leaves(kept)


def _holds_up(before: dict[str, Any], after: dict[str, Any], tolerance: float) -> bool:
    if "rmse" in before:
        return all(after[k] <= before[k] * (1 + tolerance / 100) for k in ("rmse", "one_path_rmse"))
    errors = ("error_percent", "one_path_error_percent")
    pure = after["purity_percent"] >= before["purity_percent"] - _MOST_PURITY_POINTS_LOST
    return pure and all(after[name] <= before[name] + tolerance for name in errors)


def _row_errors(outputs: np.ndarray, split: Split) -> np.ndarray:
    """`(kinds, rows)` errors, from the `(routings, rows, outputs)` answers.

    Few rows cross from right to wrong, so a smooth error counts too: the share that the wrong
    classes have once the probabilities are sharpened. It moves most for rows near a boundary.
    """
    targets = split.targets
    if not split.has_classes:
        return np.square(outputs.astype(np.float64) - targets).mean(axis=2)
    sharp = outputs.astype(np.float64) ** _SHARPENING
    smooth = 1 - sharp[:, np.arange(len(targets)), targets] / sharp.sum(axis=2)
    return np.concatenate([smooth, outputs.argmax(axis=2) != targets])


def _holds_up_beyond_chance(
    before: np.ndarray, after: np.ndarray, tolerance: float, squared: bool
) -> bool:
    """Whether the errors change so little that new rows should bear it out.

    A fall may be luck, so it never offsets the margin. For classes, it even counts as a rise.
    """
    rises = after - before
    margin = _STANDARD_ERRORS * rises.std(axis=1) / np.sqrt(rises.shape[1])
    if not squared:
        return bool(np.all(np.abs(rises).mean(axis=1) + margin <= tolerance / 100))
    allowed = before.mean(axis=1) * ((1 + tolerance / 100) ** 2 - 1)
    return bool(np.all(np.maximum(rises.mean(axis=1), 0) + margin <= allowed))


def _figures(model: keras.Model, source: TreeModel, test: Split) -> dict[str, Any]:
    shape = model.layers[-1].splits().shape
    size = {"leaves": shape.num_leaves, "depth": shape.depth, "weights": model.count_params()}
    return {**size, **score(KerasPredictor(model, source.schema, link=source.loaded.link), test)}

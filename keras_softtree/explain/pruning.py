"""Removing the branches that the data does not use."""

import bisect
import copy
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_softtree import files
from keras_softtree.columns import with_columns
from keras_softtree.data import Schema, Split, load_split
from keras_softtree.data.loading import Data, load_validation
from keras_softtree.data.store import RowStore
from keras_softtree.errors import InputError, check_number
from keras_softtree.explain.subject import Subject
from keras_softtree.export.endpoint import ModelOrRun
from keras_softtree.layers import SoftTree
from keras_softtree.runs import Run, run, writing
from keras_softtree.scoring import Answers, KerasPredictor, running_score, score
from keras_softtree.scoring.runtime import without_tf32
from keras_softtree.training import Settings, recipes
from keras_softtree.trees.pruning import keep_leaves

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
    model: ModelOrRun,
    data: Data,
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    class_names: Sequence[str] | None = None,
    white: float | None = None,
) -> Pruned:
    """Return a copy of a model whose head has lost its least used leaves.

    Leaves are ranked on DATA's training rows. The tolerance must hold there and, with a margin for
    chance, on validation rows. The test split is only scored.

    Args:
        model: A run folder, or a functional or Sequential model that ends in a tree.
        data: As for `train`. Without a validation split, a run is checked on the rows that it held
            out in training, and a Keras model on a fifth of the training split.
        tolerance: The most that the error may rise, under either routing: in points or, for
            regression, in percent of the RMSE.
        class_names: As for `describe_tree`.
        white: As for `describe_tree`.
    """
    check_number("tolerance", tolerance, 0)
    subject = Subject(model, class_names, white)
    tree, schema = subject.tree, subject.schema
    if subject.is_classic:
        raise InputError(
            "Pruning is for soft trees. Grow a smaller CART with --depth, --min-leaf-rows or "
            "--stop-purity."
        )
    if not isinstance(subject.model, keras.Sequential | keras.Function) or (
        subject.model.layers[-1] is not tree
    ):
        raise InputError(
            "Pruning needs a functional or Sequential model whose last layer is a tree."
        )
    smaller = _smallest_good_tree(subject, *_rows(model, data, schema), tolerance)
    shared = keras.models.clone_model(
        subject.model, clone_function=lambda layer: smaller if layer is tree else layer
    )
    pruned, test = copy.deepcopy(shared), load_split(data, schema)
    figures = [_figures(model, schema, test) for model in (subject.model, pruned)]
    return Pruned(with_columns(pruned, schema.columns), *figures)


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
    with writing.locked(folder):
        writing.check_destination(folder, run.RECORD, reuse=False, choices="")
        with writing.replacing(folder) as draft:
            record = {**source.record, "pruned": {"tolerance": tolerance}}
            files.write_json(draft / run.RECORD, record)
            writing.copy_files(source.path, draft, (run.HISTORY, run.CURVES))
            metrics = {"test": pruned.after, "before_pruning": pruned.before}
            writing.finish(draft, pruned.model, metrics)
    return pruned


def with_leaves(tree: SoftTree, leaves: list[int]) -> SoftTree:
    """A new tree with only these leaves, and the gates that choose between them."""
    leaves = sorted(leaves)
    shape, gates = keep_leaves(tree.shape, leaves)
    config = {**tree.get_config(), "depth": shape.depth, "leaf_nodes": shape.leaf_nodes}
    smaller = SoftTree.from_config(config)
    smaller.build((None, tree.gates.kernel.shape[0]))
    smaller.gates.set_weights([weight[..., gates] for weight in tree.gates.get_weights()])
    smaller.leaves.set_weights([weight[leaves] for weight in tree.leaves.get_weights()])
    return smaller


def _rows(model: ModelOrRun, data: Data, schema: Schema) -> tuple[Split, Split]:
    """The rows that rank the leaves, and other rows to check the result on."""
    rows = load_split(data, schema, prefer="train")
    if (held := load_validation(data, schema)) is None:
        settings = {} if isinstance(model, keras.Model) else Run(model).settings
        share = settings.get("validation_fraction") or _HELD_OUT_SHARE
        count = recipes.validation_rows(Settings(validation_fraction=share), len(rows))
        rows, held = rows.hold_out(count, settings.get("seed", 0))
    if not held:
        raise InputError("Pruning needs more rows, so that some can check the result.")
    return rows.sample(_CHOOSING_ROWS), held.sample(_CHOOSING_ROWS)


def _smallest_good_tree(subject: Subject, rows: Split, held: Split, tolerance: float) -> SoftTree:
    """Cut as many of the least used leaves as can go, by bisection. Then try others singly."""
    tree, width = subject.tree, subject.tree.gates.kernel.shape[0]
    chunks = (subject.features(x) for split in (rows, held) for x, _ in split.batches())
    count, targets = len(rows) + len(held), np.concatenate([rows.targets, held.targets])
    seen = Split(RowStore(chunks, count, (width,), np.float32), np.arange(count), targets)
    schema = Schema((width,), None, subject.schema.class_names, subject.schema.outputs)

    counts, mass = np.zeros((2, tree.shape.num_leaves))
    for features, _ in seen.subset(np.arange(len(rows))).batches():
        counts += np.bincount(tree.leaf_index(features), minlength=len(counts))
        mass += np.sum(tree.leaf_probabilities(features), axis=0)
    least_used = np.lexsort((mass, counts)).tolist()

    def measure(layer: SoftTree) -> tuple[dict[str, Any], np.ndarray]:
        batches: list[Answers] = []
        predictor = KerasPredictor(layer, schema, "soft")
        figures = running_score(predictor, seen, on_batch=batches.append)
        both: list[Any] = [[answers.mixture, answers.one_path] for answers in batches]
        outputs = np.concatenate(both, axis=1)
        return figures, _row_errors(outputs[:, len(rows) :], held.targets)

    before, held_before = measure(tree)

    def good_enough(leaves: list[int]) -> bool:
        after, held_after = measure(with_leaves(tree, leaves))
        return _holds_up(before, after, tolerance) and _holds_up_beyond_chance(
            held_before, held_after, tolerance, "rmse" in before
        )

    cuts = range(1, len(least_used) - 1)
    kept = least_used[
        bisect.bisect(cuts, False, key=lambda cut: not good_enough(least_used[cut:])) :
    ]
    for leaf in kept[:_SINGLE_TRIES]:
        rest = [other for other in kept if other != leaf]
        if len(rest) >= 2 and good_enough(rest):
            kept = rest
    return with_leaves(tree, kept)


def _holds_up(before: dict[str, Any], after: dict[str, Any], tolerance: float) -> bool:
    if "rmse" in before:
        return all(after[k] <= before[k] * (1 + tolerance / 100) for k in ("rmse", "one_path_rmse"))
    errors = ("error_percent", "one_path_error_percent")
    pure = after["purity_percent"] >= before["purity_percent"] - _MOST_PURITY_POINTS_LOST
    return pure and all(after[name] <= before[name] + tolerance for name in errors)


def _row_errors(outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """`(kinds, rows)` errors, from the `(routings, rows, outputs)` answers.

    Few rows cross from right to wrong, so a smooth error counts too: the share that the wrong
    classes have once the probabilities are sharpened. It moves most for rows near a boundary.
    """
    if targets.ndim == 2:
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


def _figures(model: keras.Model, schema: Schema, test: Split) -> dict[str, Any]:
    shape = model.layers[-1].shape
    size = {"leaves": shape.num_leaves, "depth": shape.depth, "weights": model.count_params()}
    return {**size, **score(KerasPredictor(model, schema), test)}

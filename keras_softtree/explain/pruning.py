"""Removing the branches that the data does not use."""

import bisect
import copy
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_softtree import files
from keras_softtree.columns import with_columns
from keras_softtree.data import Schema, Split, load_split
from keras_softtree.data.loading import Data
from keras_softtree.data.store import RowStore
from keras_softtree.errors import InputError, check_number
from keras_softtree.explain.subject import Subject
from keras_softtree.export.endpoint import ModelOrRun
from keras_softtree.layers import SoftTree
from keras_softtree.runs import Run, run, writing
from keras_softtree.scoring import KerasPredictor, score
from keras_softtree.trees.pruning import keep_leaves

DEFAULT_TOLERANCE = 0.05

_CHOOSING_ROWS = 20_000
_SINGLE_TRIES = 24
_MOST_PURITY_POINTS_LOST = 0.5


@dataclass(frozen=True, eq=False)
class Pruned:
    """A smaller model. `before` and `after` hold test figures, `leaves`, `depth` and `weights`."""

    model: keras.Model
    before: dict[str, Any]
    after: dict[str, Any]


def prune(
    model: ModelOrRun,
    data: Data,
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    class_names: Sequence[str] | None = None,
    white: float | None = None,
) -> Pruned:
    """Return a copy of a model whose head has lost its least used leaves.

    The leaves are chosen on DATA's training split, and the result is scored on its test split.

    Args:
        model: A run folder, or a functional or Sequential model that ends in a tree.
        data: As for `train`.
        tolerance: The most that the error may rise, under either routing, on the rows that the
            leaves are chosen on: in points or, for regression, in percent of the RMSE.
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
    rows = load_split(data, schema, prefer="train").sample(_CHOOSING_ROWS)
    smaller = _smallest_good_tree(subject, rows, tolerance)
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
        writing.start(folder, {**source.record, "pruned": {"tolerance": tolerance}})
        for name in (run.HISTORY, run.CURVES):
            if (source.path / name).exists():
                with files.whole(folder / name) as draft:
                    shutil.copyfile(source.path / name, draft)
        writing.finish(
            folder, pruned.model, {"test": pruned.after, "before_pruning": pruned.before}
        )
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


def _smallest_good_tree(subject: Subject, rows: Split, tolerance: float) -> SoftTree:
    """Cut as many of the least used leaves as can go, by bisection. Then try others singly."""
    tree, width = subject.tree, subject.tree.gates.kernel.shape[0]
    chunks = (subject.features(inputs) for inputs, _ in rows.batches())
    seen = Split(
        RowStore(chunks, len(rows), (width,), np.float32), np.arange(len(rows)), rows.targets
    )
    schema = Schema((width,), None, subject.schema.class_names, subject.schema.outputs)

    counts, mass = np.zeros((2, tree.shape.num_leaves))
    for features, _ in seen.batches():
        counts += np.bincount(tree.leaf_index(features), minlength=len(counts))
        mass += np.sum(tree.leaf_probabilities(features), axis=0)
    least_used = np.lexsort((mass, counts)).tolist()

    before = score(KerasPredictor(tree, schema, "soft"), seen)

    def good_enough(leaves: list[int]) -> bool:
        after = score(KerasPredictor(with_leaves(tree, leaves), schema, "soft"), seen)
        return _holds_up(before, after, tolerance)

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


def _figures(model: keras.Model, schema: Schema, test: Split) -> dict[str, Any]:
    shape = model.layers[-1].shape
    size = {"leaves": shape.num_leaves, "depth": shape.depth, "weights": model.count_params()}
    return {**size, **score(KerasPredictor(model, schema), test)}

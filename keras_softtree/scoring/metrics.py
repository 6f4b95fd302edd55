"""Error and readability figures, counting each row exactly once."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from keras_softtree.data import Schema, Split
from keras_softtree.data.dataset import batch_rows as usual_batch_rows
from keras_softtree.data.labels import has_rare_class
from keras_softtree.scoring import calibration
from keras_softtree.scoring.by_class import class_figures, two_class_figures
from keras_softtree.scoring.groups import group_figures, groups_of
from keras_softtree.scoring.predictor import Answers, Predictor

IN_USE_SHARE = 0.01


def score(
    predictor: Predictor, split: Split, min_probability: float | None = None
) -> dict[str, Any]:
    """The figures that `softtree evaluate` prints. `docs/command-line.md` defines them."""
    schema, targets = predictor.schema, split.targets
    names, batches = schema.class_names, []
    questions = None if min_probability is None else groups_of(schema, min_probability)

    def keep(answers: Answers) -> None:
        batches.append(own := calibration.calibration_rows(answers, schema))
        if answers.outputs.shape[1] == 2:
            own["outputs"] = answers.outputs
        if questions and min_probability:
            own["group"] = questions.likely_groups(answers.outputs, min_probability)[0]

    figures = running_score(predictor, split, on_batch=keep if names else None)
    figures |= {"split": split.role} if split.role else {}
    if names is None:
        centred = targets - np.average(targets.astype(np.float64), 0, split.weights)
        variance = np.average(np.square(centred).mean(axis=1), 0, split.weights)
        if (level := schema.quantile) is not None:
            constant = np.quantile(centred, level, 0, method="inverted_cdf", weights=split.weights)
            losses = pinball(centred - constant, level).mean(axis=1)
            figures["baseline_pinball_loss"] = float(np.average(losses, 0, split.weights))
        return figures | {"baseline_rmse": math.sqrt(variance)}
    sizes = np.bincount(targets, split.weights)
    figures["baseline_error_percent"] = float(100 * (sizes.sum() - sizes.max()) / sizes.sum())
    rows = {key: np.concatenate([own[key] for own in batches]) for key in batches[0]}
    figures |= calibration.calibration_figures(rows, targets)
    if "outputs" in rows:
        figures |= two_class_figures(names, targets, rows["outputs"])
    if schema.threshold is not None:
        figures["threshold"] = schema.threshold
    if questions:
        figures |= group_figures(questions.hierarchy, rows["group"], targets)
    return figures | class_figures(names, targets, rows["predicted"])


def running_score(
    predictor: Predictor,
    split: Split,
    *,
    brier: bool = False,
    batch_rows: int | None = None,
    on_batch: Callable[[Answers], None] | None = None,
) -> dict[str, Any]:
    """The error and readability figures alone. Each is one number, so they fit a history."""
    schema, classes = predictor.schema, predictor.schema.is_classification
    totals: dict[str, float] = defaultdict(float)
    weights = np.ones(len(split)) if split.weights is None else split.weights / split.weights.mean()
    leaves, done = [], 0
    for inputs, targets in split.batches(batch_rows or usual_batch_rows(schema), as_stored=True):
        answers = predictor(inputs)
        if on_batch:
            on_batch(answers)
        rows = (_class_rows if classes else _value_rows)(answers, targets, schema)
        if brier and classes:
            one_hot = targets[:, None] == np.arange(answers.outputs.shape[1])
            rows["brier"] = np.square(answers.outputs - one_hot).sum(axis=1)
        for name, values in rows.items():
            totals[name] += float((values * weights[done : done + len(inputs)]).sum())
        done += len(inputs)
        if answers.leaf is not None:
            leaves.append(answers.leaf)

    figures: dict[str, Any] = {"rows": len(split)}
    for name, total in totals.items():
        mean = total * (100 if name.endswith("percent") else 1) / len(split)
        figures[name] = math.sqrt(mean) if "rmse" in name else mean
    if leaves:
        figures |= _leaf_figures(np.concatenate(leaves), split.targets, classes)
    return figures


def headline(figures: dict[str, Any]) -> float:
    """The error, the RMSE or, for a quantile, the pinball loss."""
    return float(figures["error_percent" if "error_percent" in figures else ranked_by(figures)])


def pinball(residuals: Any, level: float) -> Any:
    """The loss that is lowest for a quantile, from arrays or tensors of target minus prediction.

    >>> pinball(np.array([4, -4]), 0.75).tolist()
    [3.0, 1.0]
    """
    return abs(residuals) / 2 + (level - 0.5) * residuals


def ranked_by(figures: dict[str, Any]) -> str:
    """The figure to rank models by. With a rare class, "always no" would win on the plain error."""
    if "error_percent" not in figures:
        return "pinball_loss" if "pinball_loss" in figures else "rmse"
    sizes = [own["rows"] for own in figures.get("per_class", {}).values()]
    return "balanced_error_percent" if has_rare_class(sizes) else "error_percent"


def ranking(figures: dict[str, Any]) -> tuple[float, ...]:
    """A key to sort models by. Few rows often give equal errors, so cross-entropy breaks ties."""
    return always_the_same(figures), figures[ranked_by(figures)], figures.get("cross_entropy", 0.0)


def always_the_same(figures: dict[str, Any]) -> bool:
    """Whether a classifier gave one answer to all rows."""
    return sum(bool(own["predicted"]) for own in figures.get("per_class", {}).values()) == 1


def _class_rows(answers: Answers, labels: np.ndarray, schema: Schema) -> dict[str, np.ndarray]:
    outputs = answers.outputs
    right = outputs[np.arange(len(labels)), labels]
    rows = {"error_percent": schema.predicted(outputs) != labels}
    if outputs.shape[1] > 5:
        earlier = np.arange(outputs.shape[1]) < labels[:, None]  # They win ties.
        ahead = ~(outputs <= right[:, None]) | (earlier & (outputs == right[:, None]))
        rows["top5_error_percent"] = np.count_nonzero(ahead, axis=1) >= 5
    rows["cross_entropy"] = -np.log(np.maximum(right, 1e-7))
    if answers.one_path is not None and answers.mixture is not None:
        chosen = schema.predicted(answers.one_path)
        rows["one_path_error_percent"] = chosen != labels
        rows["path_agreement_percent"] = chosen == schema.predicted(answers.mixture)
    return rows


def _value_rows(answers: Answers, targets: np.ndarray, schema: Schema) -> dict[str, np.ndarray]:
    wanted = targets.astype(np.float64)
    rows = {
        "rmse": np.square(answers.outputs - wanted).mean(axis=1),
        "mae": np.abs(answers.outputs - wanted).mean(axis=1),
    }
    if schema.quantile is not None:
        rows["pinball_loss"] = pinball(wanted - answers.outputs, schema.quantile).mean(axis=1)
        rows["covered_percent"] = (wanted <= answers.outputs).mean(axis=1)
    if answers.one_path is not None and answers.mixture is not None:
        rows["one_path_rmse"] = np.square(answers.one_path - wanted).mean(axis=1)
        gap = answers.one_path.astype(np.float64) - answers.mixture
        rows["path_gap_rmse"] = np.square(gap).mean(axis=1)
    return rows


def _leaf_figures(leaf: np.ndarray, targets: np.ndarray, classifies: bool) -> dict[str, Any]:
    sizes = np.bincount(leaf)
    figures: dict[str, Any] = {
        "leaves_reached": int((sizes > 0).sum()),
        "leaves_in_use": int((sizes >= IN_USE_SHARE * len(leaf)).sum()),
    }
    if classifies:
        classes, majority = int(targets.max()) + 1, np.zeros_like(sizes)
        pairs, counts = np.unique(leaf.astype(np.int64) * classes + targets, return_counts=True)
        np.maximum.at(majority, pairs // classes, counts)
        figures["purity_percent"] = 100 * int(majority.sum()) / len(leaf)
    else:
        centred = targets - targets.mean(axis=0, dtype=np.float64)
        between = sum((np.bincount(leaf, c) ** 2 / np.maximum(sizes, 1)).sum() for c in centred.T)
        total = np.square(centred).sum()
        figures["variance_explained_percent"] = float(100 * between / total) if total else 0.0
    return figures

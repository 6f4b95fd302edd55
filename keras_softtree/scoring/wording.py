"""Figures as text."""

from typing import Any

from keras_softtree.errors import listing
from keras_softtree.scoring.metrics import headline, ranked_by

_LABELS = {
    "rows": "Rows",
    "error_percent": "Error",
    "baseline_error_percent": "Error of the commonest class",
    "balanced_error_percent": "Balanced error",
    "top5_error_percent": "Top-5 error",
    "cross_entropy": "Cross-entropy",
    "calibration_error_percent": "Calibration error",
    "group_right_percent": "The answer holds the true class",
    "group_single_class_percent": "The answer is a single class",
    "group_mean_classes": "Classes in an answer, on average",
    "roc_auc": "ROC AUC",
    "average_precision": "Average precision",
    "rmse": "RMSE",
    "baseline_rmse": "RMSE of the mean",
    "mae": "Mean absolute error",
    "pinball_loss": "Pinball loss",
    "baseline_pinball_loss": "Pinball loss of a constant",
    "covered_percent": "Targets at or below the prediction",
    "one_path_error_percent": "Error along one path",
    "one_path_rmse": "RMSE along one path",
    "path_agreement_percent": "One path agrees with the mixture",
    "path_gap_rmse": "RMS gap, one path to mixture",
    "path_calibration_error_percent": "Calibration error of the path",
    "doubtful_mistakes_percent": "Mistakes with a gate under 0.9",
    "sure_mistakes_percent": "Mistakes with a path over 0.99",
    "purity_percent": "Leaf purity",
    "variance_explained_percent": "Variance explained by the leaf",
    "leaves_in_use": "Leaves in use (1% of rows each)",
    "leaves_reached": "Leaves reached",
}

RANKED_LABELS = {
    "error_percent": "error, %",
    "balanced_error_percent": "balanced error, %",
    "rmse": "RMSE",
    "pinball_loss": "pinball loss",
}

_NO_TEST = {
    "validation": "These are the model's validation rows, so the figures are no independent test.",
    "training": "These rows include the model's training rows, so the figures are no test.",
    "unchecked": (
        "This model has no record of its training rows. The figures are a test only if these "
        "rows are new to it."
    ),
}

_LISTED_CLASSES = 20


def summary(figures: dict[str, Any]) -> str:
    """The headline figure in words, with the balanced error if the classes are uneven."""
    value = headline(figures)
    if "error_percent" not in figures:
        return f"{RANKED_LABELS[ranked_by(figures)]} {value:.5g}"
    sizes = [own["rows"] for own in _classes_with_rows(figures).values()]
    if sizes and max(sizes) > 2 * min(sizes):
        return f"error {value:.2f}% (balanced {figures['balanced_error_percent']:.2f}%)"
    return f"error {value:.2f}%"


def in_words(figures: dict[str, Any]) -> dict[str, str]:
    """Every single figure with a label and a unit."""

    def text(name: str, value: float) -> str:
        if name.endswith("percent"):
            return f"{value:.2f}%"
        return f"{value:,}" if isinstance(value, int) else f"{value:.5g}"

    return {label: text(name, figures[name]) for name, label in _LABELS.items() if name in figures}


def class_table(figures: dict[str, Any]) -> list[str]:
    """A line for each class, the lowest recall first. Of many, only the worst are listed."""
    classes = sorted(_classes_with_rows(figures).items(), key=lambda c: c[1]["recall_percent"])
    if not classes:
        return []
    lines = [f"{'Rows':>9}{'Predicted':>11}{'Recall':>9}{'Precision':>11}  Class"]
    for name, own in classes[:_LISTED_CLASSES]:
        recall, precision = (
            "-" if own[key] is None else f"{own[key]:.1f}%"
            for key in ("recall_percent", "precision_percent")
        )
        lines.append(f"{own['rows']:>9,}{own['predicted']:>11,}{recall:>9}{precision:>11}  {name}")
    if len(classes) > _LISTED_CLASSES:
        lines.append(f"Another {len(classes) - _LISTED_CLASSES:,} classes have a recall as high.")
    return lines


def cautions(figures: dict[str, Any], model: str = "The model") -> list[str]:
    """Sentences on rows that are no test, and on a model that is constant or skips a class."""
    sentences, classes = [], _classes_with_rows(figures)
    baseline = figures.get(f"baseline_{ranked_by(figures)}")
    if ranked_by(figures) == "balanced_error_percent":
        baseline = 100 * (1 - 1 / len(classes))
    if "split" in figures:
        sentences.append(_NO_TEST[figures["split"]])
    if baseline and figures[ranked_by(figures)] >= baseline * (1 - 1e-9):
        commonest = max(classes, key=lambda name: classes[name]["rows"], default=None)
        answer = f"the commonest class, '{commonest}'" if classes else "the mean"
        answer = "one number" if "pinball_loss" in figures else answer
        sentences.append(f"{model} is no better than always answering {answer}.")
    if skipped := [f"'{name}'" for name, own in classes.items() if not own["predicted"]]:
        sentences.append(f"{model} never predicts {listing(skipped)} on these rows.")
    return sentences


def _classes_with_rows(figures: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {name: own for name, own in figures.get("per_class", {}).items() if own["rows"]}

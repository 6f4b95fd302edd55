"""Choosing between the best trial and the defaults."""

from pathlib import Path
from typing import Any

import numpy as np

from keras_softtree.data import Split
from keras_softtree.opening import open_predictor
from keras_softtree.progress import note
from keras_softtree.runs import Run
from keras_softtree.scoring import always_the_same, ranked_by
from keras_softtree.scoring.metrics import pinball
from keras_softtree.scoring.noise import is_clear_lead
from keras_softtree.scoring.predictor import outputs_for
from keras_softtree.search import trials

_FALSE_ALARMS = 0.1


def choose_winner(folder: Path, rows: list[dict[str, Any]], validation: Split) -> str:
    """The trial to keep, from the ranked rows: the first, if its lead over the defaults is real."""
    good = [row["trial"] for row in rows if row["score"] is not None]
    if trials.DEFAULTS not in good[1:]:
        return str(good[0])
    first, defaults = (
        Run(folder / trials.TRIALS / name / trials.RUN) for name in (good[0], trials.DEFAULTS)
    )
    if always_the_same(defaults.metrics["validation"]) or is_clear_lead(
        _row_losses(first, validation),
        _row_losses(defaults, validation),
        false_alarms=_FALSE_ALARMS / (len(good) - 1),  # The best of many leads by luck.
    ):
        return str(good[0])
    note("No trial beat the defaults by more than chance, so they are kept.")
    return trials.DEFAULTS


def _row_losses(run: Run, split: Split) -> np.ndarray:
    """Each row's part in the figure that trials are ranked by."""
    outputs, targets = outputs_for(open_predictor(run), split), split.targets
    if run.schema.quantile is not None:
        return np.asarray(pinball(targets - outputs, run.schema.quantile).mean(axis=1))
    if not split.has_classes:
        return np.square(outputs - targets.astype(np.float64)).mean(axis=1)
    balanced = ranked_by(run.metrics["validation"]) == "balanced_error_percent"
    return (run.schema.predicted(outputs) != targets) / (
        np.bincount(targets)[targets] if balanced else 1
    )

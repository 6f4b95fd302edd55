"""Which epoch's weights to keep, and when to stop. Both follow from the history alone."""

import math

History = list[dict[str, float]]


def kept_epoch(history: History, validation_rows: int) -> int:
    """The last epoch that was about as good as the best before it, counted from 1.

    The best of many noisy scores is often an early, underfitted epoch. So a later one may be
    worse by about half a standard error. Classes are judged by the Brier score, which is smoother
    than the error and, unlike cross-entropy, is not ruled by a few confident mistakes.

    >>> kept_epoch([{"validation_brier": loss} for loss in (0.5, 0.2, 0.205, 0.3)], 100)
    3
    """
    kept, best = 0, math.inf
    for epoch, row in enumerate(history, 1):
        loss = row["validation_brier"] if "validation_brier" in row else row["validation_rmse"] ** 2
        best = min(best, loss)
        if loss <= best * (1 + 0.5 / math.sqrt(validation_rows)):
            kept = epoch
    return kept


def should_stop(history: History, validation_rows: int, patience: int) -> bool:
    return len(history) - kept_epoch(history, validation_rows) >= patience

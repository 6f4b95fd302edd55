"""Which epoch's weights to keep. It follows from the history alone, so it survives a resume."""

import math

History = list[dict[str, float]]


def kept_epoch(history: History, validation_rows: int) -> int:
    """The last epoch that was about as good as the best before it, counted from 1.

    The best of many noisy scores is often an early, underfitted epoch. So a later one may be
    worse by about half a standard error. Unless the user gave a loss, classes are judged by the
    Brier score. It is smoother than the error, and less sensitive than cross-entropy to outliers.

    >>> kept_epoch([{"validation_brier": loss} for loss in (0.5, 0.2, 0.205, 0.3)], 100)
    3
    """
    kept, best = 0, math.inf
    for epoch, row in enumerate(history, 1):
        loss = row.get("validation_loss", row.get("validation_brier"))
        loss = row["validation_rmse"] ** 2 if loss is None else loss
        best = min(best, loss)
        if is_about_as_good(loss, best, validation_rows):
            kept = epoch
    return kept


def is_about_as_good(loss: float, best: float, validation_rows: int) -> bool:
    return loss <= best + abs(best) * 0.5 / math.sqrt(validation_rows)

"""What a comparison shows: a ranked table, its verdict, and a plot."""

import statistics
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from keras_softtree import files
from keras_softtree.errors import listing
from keras_softtree.heads import HEADS
from keras_softtree.opening import load_model
from keras_softtree.runs import Run
from keras_softtree.scoring.wording import RANKED_LABELS

_LABELS = {
    **{
        f"{split}_{figure}": f"{title} {label}"
        for split, title in (
            *(("folds", "Mean"), ("validation", "Validation")),
            *(("test", "Test"), ("last_rows", "Last rows'")),
        )
        for figure, label in RANKED_LABELS.items()
    },
    "seconds": "Training, s",
    "latency_ms": "One row, ms",
    "size_kb": "Size, kB",
}


@dataclass(frozen=True)
class Comparison:
    path: Path
    rows: list[dict[str, Any]]
    """Those of `comparison.csv`, the best first."""
    cautions: list[str]
    """Which heads are no better than a constant answer, or skip a class, on the test rows."""
    folds: int
    tied: list[str]
    """The first head and those within the noise of it. Empty if all give a constant answer."""
    shown: list[str]
    """The columns of `rows` for the table and the plot."""

    @property
    def best(self) -> Run:
        """The run of the first head, whether or not its lead is clear."""
        return Run(self.path / self.rows[0]["head"])

    @property
    def winner(self) -> str | None:
        return self.tied[0] if len(self.tied) == 1 else None

    @property
    def verdict(self) -> str:
        basis = f"over {self.folds} folds" if self.folds > 1 else "on validation"
        if self.winner:
            return f"Best {basis}: {self.best.path}"
        if not self.tied:
            return "No winner: every head gives the same answer to all rows."
        return f"No clear winner {basis}: {listing(self.tied)} are within the noise."

    @property
    def markdown(self) -> str:
        def text(row: dict[str, Any], name: str) -> str:
            spread = row.get(f"{name}_spread")
            return _short(row[name]) + ("" if spread is None else f" ± {_short(spread)}")

        shown = {name: label for name, label in _LABELS.items() if name in self.shown}
        return files.markdown_table(
            [
                {"Head": row["head"]} | {v: text(row, k) for k, v in shown.items()}
                for row in self.rows
            ]
        )


def latencies_ms(runs: dict[str, Run], inputs: Any) -> dict[str, float]:
    """The median time of each Keras model for one row, taken in turn so that noise hits all."""
    import tensorflow as tf

    row = tf.constant(inputs)
    calls = {
        head: tf.function(partial(load_model(own).model, training=False), autograph=False)
        for head, own in runs.items()
    }
    seconds: dict[str, list[float]] = {head: [] for head in runs}
    for _ in range(100):
        for head, call in calls.items():
            began = time.perf_counter()
            call(row).numpy()
            seconds[head].append(time.perf_counter() - began)
    return {head: 1000 * statistics.median(times) for head, times in seconds.items()}


def plot(path: Path, comparison: Comparison) -> None:
    from matplotlib.figure import Figure

    rows = comparison.rows
    shown = [
        name for name in _LABELS if name in comparison.shown and not name.startswith("validation")
    ]
    figure = Figure(figsize=(1 + 2.6 * len(shown), 1 + 0.4 * len(rows)), layout="constrained")
    heads = [row["head"] for row in rows]
    colours = ["#1f77b4" if HEADS[head].has_epochs else "#9aa5b1" for head in heads]
    for panel, name in zip(figure.subplots(1, len(shown), sharey=True), shown, strict=True):
        values = [row[name] for row in rows]
        spreads = [row.get(f"{name}_spread", 0) for row in rows]
        bars = panel.barh(heads, values, xerr=spreads if any(spreads) else None, color=colours)
        panel.bar_label(bars, map(_short, values), padding=3)
        reach = 1.3 * (max(values) + max(spreads))
        panel.set(title=_LABELS[name], xticks=[], xlim=(0, reach or 1))
        panel.yaxis.set_inverted(True)
    with files.atomic_write(path) as draft:
        figure.savefig(draft, dpi=90)


def _short(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}" if value >= 10 else f"{value:.3g}"

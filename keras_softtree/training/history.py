"""The history of a run: as CSV, as curves, and for TensorBoard."""

from pathlib import Path

import tensorflow as tf

from keras_softtree import files
from keras_softtree.runs import run


def write_history(folder: Path, history: list[dict[str, float]], tensorboard: bool) -> None:
    files.write_csv(folder / run.HISTORY, history)
    if tensorboard:
        writer = tf.summary.create_file_writer(str(folder / run.LOGS))
        with writer.as_default(step=int(history[-1]["epoch"])):
            for name, value in history[-1].items():
                tf.summary.scalar(name, value)
        writer.close()


def draw_curves(folder: Path, history: list[dict[str, float]]) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    loss_axes, error_axes = figure.subplots(1, 2)
    epochs = [row["epoch"] for row in history]
    error, title = ("rmse", "RMSE") if "rmse" in history[0] else ("error_percent", "Error, %")
    losses = [row.get("loss") for row in history]  # Classic trees have none.
    loss_axes.plot(epochs, losses, marker=".")
    loss_axes.set_title("Training loss, with all penalties")
    for key, label in ((error, "training"), (f"validation_{error}", "validation")):
        if key in history[0]:
            error_axes.plot(epochs, [row[key] for row in history], marker=".", label=label)
    error_axes.set_title(title)
    error_axes.set_ylim(bottom=0)
    error_axes.legend()
    for axes in (loss_axes, error_axes):
        axes.set_xlabel("Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
    with files.whole(folder / run.CURVES) as draft:
        figure.savefig(draft, dpi=90)

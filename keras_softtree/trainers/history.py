"""The history of a run: as CSV, as curves, and for TensorBoard."""

from contextlib import closing
from pathlib import Path

import tensorflow as tf

from keras_softtree import files
from keras_softtree.runs import run
from keras_softtree.tensorflow_files import tensorflow_path


def write_history(folder: Path, history: list[dict[str, float]], tensorboard: bool) -> None:
    files.write_csv(folder / run.HISTORY, history)
    if tensorboard:
        logs, step = folder / run.LOGS, int(history[-1]["epoch"])
        with files.staging(folder) as scratch, tensorflow_path(scratch) as path:
            writer = tf.summary.create_file_writer(str(path), filename_suffix=run.LOG_SUFFIX)
            with closing(writer), writer.as_default(step=step):
                for name, value in history[-1].items():
                    tf.summary.scalar(name, value)
            logs.mkdir(exist_ok=True)
            for events in list(scratch.iterdir()):
                files.publish(events, logs / events.name)


def draw_curves(folder: Path, history: list[dict[str, float]]) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    loss_axes, error_axes = figure.subplots(1, 2)
    epochs = [row["epoch"] for row in history]
    error, title = ("rmse", "RMSE") if "rmse" in history[0] else ("error_percent", "Error, %")
    loss_axes.plot(epochs, [row["loss"] for row in history], marker=".")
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
    with files.atomic_write(folder / run.CURVES) as draft:
        figure.savefig(draft, dpi=90)

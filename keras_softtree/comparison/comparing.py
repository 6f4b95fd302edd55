"""Training each head on the same rows, and measuring what it costs."""

import os
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from keras_softtree import files
from keras_softtree.columns import behind_columns
from keras_softtree.data import Dataset
from keras_softtree.data.loading import Data
from keras_softtree.errors import InputError
from keras_softtree.extras import MissingExtraError, require_extra
from keras_softtree.progress import bars_only, note
from keras_softtree.runs import Run, run, writing
from keras_softtree.scoring import KerasPredictor, cautions, headline, ranking, score, summary
from keras_softtree.training import Settings, choose_devices, recipes, train
from keras_softtree.training.settings import CLASSIC_HEADS, HEADS
from keras_softtree.training.train import load_for

FORMAT_VERSION = 1
RECORD = "comparison.json"
TABLE = "comparison.csv"
PLOT = "comparison.png"

TEST_SHARE = 0.25

_LABELS = {
    "validation_error_percent": "Validation error, %",
    "test_error_percent": "Test error, %",
    "test_balanced_error_percent": "Balanced test error, %",
    "validation_rmse": "Validation RMSE",
    "test_rmse": "Test RMSE",
    "seconds": "Training, s",
    "latency_ms": "One row, ms",
    "size_kb": "Size, kB",
}


@dataclass(frozen=True)
class Comparison:
    path: Path
    rows: list[dict[str, Any]]
    """Those of `comparison.csv`, the best on the validation rows first."""
    cautions: list[str]
    """Which heads are no better than a constant answer, or skip a class, on the test rows."""

    @property
    def best(self) -> Run:
        return Run(self.path / self.rows[0]["head"])

    @property
    def markdown(self) -> str:
        return files.markdown_table(
            [
                {"Head": row["head"], **{v: _short(row[k]) for k, v in _LABELS.items() if k in row}}
                for row in self.rows
            ]
        )


def compare(
    data: Data | Dataset,
    out: str | os.PathLike[str],
    settings: Settings | None = None,
    *,
    heads: Sequence[str] | None = None,
    resume: bool = False,
) -> Comparison:
    """Train each head into a run of its own under `out`, and write a table and a plot.

    Args:
        data: As for `train`. If it has no test split, a quarter is held out by the seed.
        out: The folder.
        settings: What all heads share. Each head passes over those that it has no use for.
        heads: By default all, except the classic ones if the settings name a backbone, and
            XGBoost if it is not installed.
        resume: Keep the heads that have finished, and go on with the others. The data must be
            the same.
    """
    folder, settings = Path(out), settings or Settings()
    if heads is None:
        heads = _default_heads(settings)
    elif "xgboost" in heads:
        require_extra("xgboost")
    each = {h: replace(settings, head=h, soften=settings.soften and h == "tree") for h in heads}
    writing.check_destination(folder, RECORD, resume, ", or use --resume")
    if (folder / RECORD).exists():
        run.read_record(folder / RECORD, "comparison", FORMAT_VERSION)
    schema = next((earlier.schema for earlier in _earlier_runs(folder)), None)
    dataset = data if isinstance(data, Dataset) else load_for(data, settings, schema)
    if dataset.test is None:
        rest, test = dataset.train.hold_out(round(TEST_SHARE * len(dataset.train)), settings.seed)
        dataset = replace(dataset, train=rest, test=test)
    replicas = choose_devices(settings.replicas).replicas
    for head in each.keys() & CLASSIC_HEADS:  # The number of replicas is meant for the others.
        each[head] = replace(each[head], replicas=1)
    resolved = [recipes.resolve(own, dataset, own.replicas or replicas) for own in each.values()]
    if not resolved or not dataset.test:
        raise InputError("A comparison needs a head to train, and enough rows to test it on.")
    if not (resolved[0].validation_fraction or dataset.validation):
        raise InputError("A comparison is ranked on validation rows, and there are none.")

    with writing.locked(folder):
        writing.check_destination(folder, RECORD, resume, ", or use --resume")
        fingerprint = dataset.fingerprint
        for earlier in _earlier_runs(folder):
            writing.check_same_data(folder, earlier.record, fingerprint)
        files.write_json(folder / RECORD, {"format_version": FORMAT_VERSION})
        runs = {head: _train(dataset, folder / head, own) for head, own in each.items()}
        tests = {head: _test_figures(finished, dataset) for head, finished in runs.items()}
        rows = _rows(runs, tests, dataset)
        files.write_csv(folder / TABLE, rows)
        _plot(folder / PLOT, rows)
    heads = [row["head"] for row in rows]
    return Comparison(
        folder, rows, [s for h in heads for s in cautions(tests[h], f"The head '{h}'")]
    )


def _default_heads(settings: Settings) -> list[str]:
    if settings.backbone not in (None, "none"):
        return [head for head in HEADS if head not in CLASSIC_HEADS]
    try:
        require_extra("xgboost")
    except MissingExtraError as error:
        note(f"Leaving out one head. {error}")
        return [head for head in HEADS if head != "xgboost"]
    return list(HEADS)


def _earlier_runs(folder: Path) -> list[Run]:
    return [found for head in HEADS if (found := writing.latest_run(folder / head))]


def _train(dataset: Dataset, folder: Path, settings: Settings) -> Run:
    with bars_only():
        finished = train(dataset, folder, settings, resume=True)
    keras.backend.clear_session()
    metrics = finished.metrics
    note(f"{settings.head}: test {summary(metrics['test'])} after {metrics['seconds']:.1f} s")
    return finished


def _test_figures(finished: Run, dataset: Dataset) -> dict[str, Any]:
    """The stored figures. A run from before the baselines and figures by class is scored again."""
    stored: dict[str, Any] = finished.metrics["test"]
    if stored.keys() & {"baseline_error_percent", "baseline_rmse"}:
        return stored
    columns = finished.schema.columns
    test = (dataset.with_columns(columns) if columns else dataset).test
    assert test is not None
    return score(KerasPredictor(finished.model, finished.schema), test)


def _rows(
    runs: dict[str, Run], tests: dict[str, dict[str, Any]], dataset: Dataset
) -> list[dict[str, Any]]:
    figure = "error_percent" if dataset.schema.class_names else "rmse"
    tested = [figure, "balanced_error_percent"] if dataset.schema.class_names else [figure]
    latencies = _latencies_ms(runs, tf.constant(dataset.train.inputs(slice(1))))
    ranked = sorted(runs.items(), key=lambda item: ranking(item[1].metrics["validation"]))
    return [
        {
            "head": head,
            f"validation_{figure}": headline(finished.metrics["validation"]),
            **{f"test_{name}": tests[head][name] for name in tested},
            "seconds": round(finished.metrics["seconds"], 3),
            "latency_ms": round(latencies[head], 3),
            "size_kb": round((finished.path / run.MODEL).stat().st_size / 1000, 1),
        }
        for head, finished in ranked
    ]


def _latencies_ms(runs: dict[str, Run], row: tf.Tensor) -> dict[str, float]:
    """The median time of each Keras model for one row, taken in turn so that noise hits all."""
    calls = {
        head: tf.function(partial(behind_columns(own.model), training=False), autograph=False)
        for head, own in runs.items()
    }
    seconds: dict[str, list[float]] = {head: [] for head in runs}
    for _ in range(100):
        for head, call in calls.items():
            began = time.perf_counter()
            call(row).numpy()
            seconds[head].append(time.perf_counter() - began)
    return {head: 1000 * statistics.median(times) for head, times in seconds.items()}


def _plot(path: Path, rows: list[dict[str, Any]]) -> None:
    from matplotlib.figure import Figure

    shown = [name for name in _LABELS if name in rows[0] and not name.startswith("validation")]
    figure = Figure(figsize=(12, 1 + 0.4 * len(rows)), layout="constrained")
    heads = [row["head"] for row in rows]
    colours = ["#9aa5b1" if head in CLASSIC_HEADS else "#1f77b4" for head in heads]
    for panel, name in zip(figure.subplots(1, len(shown), sharey=True), shown, strict=True):
        values = [row[name] for row in rows]
        panel.bar_label(panel.barh(heads, values, color=colours), map(_short, values), padding=3)
        panel.set(title=_LABELS[name], xticks=[], xlim=(0, 1.3 * max(values) or 1))
        panel.yaxis.set_inverted(True)
    with files.whole(path) as draft:
        figure.savefig(draft, dpi=90)


def _short(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}" if value >= 10 else f"{value:.3g}"

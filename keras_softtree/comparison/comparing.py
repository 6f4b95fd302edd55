"""Training each head on the same rows, and measuring what it costs."""

import os
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from keras_softtree import files
from keras_softtree.data import Dataset
from keras_softtree.data.loading import Data
from keras_softtree.errors import InputError
from keras_softtree.extras import MissingExtraError, require_extra
from keras_softtree.heads import HEADS, head_named
from keras_softtree.opening import load_model, open_predictor
from keras_softtree.progress import bars_only, note
from keras_softtree.runs import Run, run, writing
from keras_softtree.scoring import cautions, headline, ranking, score, summary
from keras_softtree.training import Settings, train
from keras_softtree.training.preparing import load_for
from keras_softtree.training.resolving import (
    inapplicable,
    inapplicable_to_all,
    refuse_unused,
    resolve,
)

FORMAT_VERSION = 1
RECORD = "comparison.json"
TABLE = "comparison.csv"
PLOT = "comparison.png"

TEST_SHARE = 0.25

_CHOOSE_THE_ROWS = ("task", "target", "categorical", "ignore", "image_size", "seed")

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
        settings: Each head gets those that apply to it. One that applies to none is refused.
        heads: By default all, except the classic ones if the settings name a backbone, the
            class tree unless classes are many, and XGBoost if it is not installed.
        resume: Keep the heads that have finished, and continue with the others. The data must be
            the same.
    """
    folder, settings = Path(out), settings or Settings()
    if settings.head is not None:
        raise InputError("Name the heads to compare with `heads`.")
    for extra in filter(None, (head_named(name).extra for name in heads or ())):
        require_extra(extra)
    writing.check_destination(folder, RECORD, resume, ", or use `resume=True`")
    if (folder / RECORD).exists():
        run.read_record(folder / RECORD, "comparison", FORMAT_VERSION)
    first = next(iter(_earlier_runs(folder)), None)
    stored = first.settings if first else {}
    settings = settings.continuing({name: stored.get(name) for name in _CHOOSE_THE_ROWS})
    dataset = load_for(data, settings, first.schema if first else None)
    heads = _default_heads(settings, dataset) if heads is None else heads
    if dataset.test is None:
        count = round(TEST_SHARE * len(dataset.train))
        rest, test = dataset.train.hold_out(count, settings.seed or 0)
        dataset = replace(dataset, train=rest, test=test)
    if not heads or not dataset.test:
        raise InputError("A comparison needs a head to train, and enough rows to test it on.")
    each = _settings_by_head(settings, heads, dataset, stored)
    if not (resolve(each[heads[0]], dataset).validation_fraction or dataset.validation):
        raise InputError("A comparison is ranked on validation rows, and there are none.")

    with writing.locked(folder):
        writing.check_destination(folder, RECORD, resume, ", or use `resume=True`")
        for earlier in _earlier_runs(folder):
            writing.check_same_data(folder, earlier.record, dataset.fingerprint)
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


def _default_heads(settings: Settings, dataset: Dataset) -> list[str]:
    names = []
    for name, head in HEADS.items():
        if settings.asks_for("backbone") and "backbone" not in head.options:
            continue
        if not head.suits(dataset.schema):
            continue
        try:
            if head.extra:
                require_extra(head.extra)
            names.append(name)
        except MissingExtraError as error:
            note(f"Leaving out one head. {error}")
    return names


def _settings_by_head(
    settings: Settings, heads: Sequence[str], dataset: Dataset, stored: dict[str, Any]
) -> dict[str, Settings]:
    """Each head gets the options that apply to it.

    One that applies to none is refused, unless an earlier run has it on record.
    """
    each, wanted = {name: replace(settings, head=name) for name in heads}, settings.to_json()
    unused = inapplicable_to_all(each.values(), dataset)
    refuse_unused(settings, {k: why for k, why in unused.items() if stored.get(k) != wanted[k]})
    return {name: own.without(inapplicable(own, dataset)) for name, own in each.items()}


def _earlier_runs(folder: Path) -> list[Run]:
    return [found for head in HEADS if (found := writing.latest_run(folder / head))]


def _train(dataset: Dataset, folder: Path, settings: Settings) -> Run:
    import keras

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
    return score(open_predictor(finished), test)


def _rows(
    runs: dict[str, Run], tests: dict[str, dict[str, Any]], dataset: Dataset
) -> list[dict[str, Any]]:
    figure = "error_percent" if dataset.schema.is_classification else "rmse"
    tested = [figure, "balanced_error_percent"] if dataset.schema.is_classification else [figure]
    latencies = _latencies_ms(runs, dataset.train.inputs(slice(1)))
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


def _latencies_ms(runs: dict[str, Run], inputs: Any) -> dict[str, float]:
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


def _plot(path: Path, rows: list[dict[str, Any]]) -> None:
    from matplotlib.figure import Figure

    shown = [name for name in _LABELS if name in rows[0] and not name.startswith("validation")]
    figure = Figure(figsize=(12, 1 + 0.4 * len(rows)), layout="constrained")
    heads = [row["head"] for row in rows]
    colours = ["#1f77b4" if HEADS[head].has_epochs else "#9aa5b1" for head in heads]
    for panel, name in zip(figure.subplots(1, len(shown), sharey=True), shown, strict=True):
        values = [row[name] for row in rows]
        panel.bar_label(panel.barh(heads, values, color=colours), map(_short, values), padding=3)
        panel.set(title=_LABELS[name], xticks=[], xlim=(0, 1.3 * max(values) or 1))
        panel.yaxis.set_inverted(True)
    with files.atomic_write(path) as draft:
        figure.savefig(draft, dpi=90)


def _short(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}" if value >= 10 else f"{value:.3g}"

"""Training each head on the same rows, and measuring what it costs."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_softtree import files
from keras_softtree.comparison import results
from keras_softtree.comparison.results import Comparison
from keras_softtree.data import Dataset, Split
from keras_softtree.data.known_rows import with_copies_together
from keras_softtree.data.labels import has_rare_class
from keras_softtree.data.loading import Data
from keras_softtree.errors import InputError, check_integer
from keras_softtree.extras import MissingExtraError, require_extra
from keras_softtree.heads import HEADS, head_named
from keras_softtree.opening import open_predictor
from keras_softtree.progress import bars_only, note
from keras_softtree.runs import Run, run, writing
from keras_softtree.scoring import cautions, score, summary
from keras_softtree.scoring.metrics import always_the_same
from keras_softtree.scoring.noise import is_clear_lead
from keras_softtree.settings import TABLE_CHOICES
from keras_softtree.training import Settings, train
from keras_softtree.training.describing import describe_data
from keras_softtree.training.dividing import divide
from keras_softtree.training.preparing import load_for
from keras_softtree.training.resolving import (
    inapplicable,
    inapplicable_to_all,
    refuse_unused,
    resolve,
)

FORMAT_VERSION = 2
"""2 added the folds and the test share."""
RECORD = "comparison.json"
TABLE = "comparison.csv"
PLOT = "comparison.png"
FOLDS = "folds"

TEST_SHARE = 0.25
SMALL_TABLE_ROWS, SMALL_TABLE_FOLDS = 2000, 4

_CHOOSE_THE_ROWS = ("task", "image_size", "seed", *TABLE_CHOICES)
_VALIDATION_PARTS = 10


def compare(
    data: Data | Dataset,
    out: str | os.PathLike[str],
    settings: Settings | None = None,
    *,
    heads: Sequence[str] | None = None,
    folds: int | None = None,
    resume: bool = False,
) -> Comparison:
    """Train each head into a run of its own under `out`, and write a table and a plot.

    Args:
        data: As for `train`. If it has no test split, a quarter is held out, or the first fold.
        out: The folder.
        settings: Each head gets those that apply to it. One that applies to none is refused.
        heads: By default all, except the classic ones if the settings name a backbone, the
            class tree unless classes are many, and XGBoost if it is not installed.
        folds: Rank the heads by their mean over this many folds or, with 1, on validation rows.
            By default 4 for a table of under 2,000 rows, and otherwise 1.
        resume: Keep the heads that have finished, and continue with the others. The data must be
            the same.
    """
    folder, settings = Path(out), settings or Settings()
    if settings.head is not None:
        raise InputError("Name the heads to compare with `heads`.")
    if settings.quantile is not None or settings.loss == "quantile":
        raise InputError("Only the forest predicts a `quantile`, so there is nothing to compare.")
    for extra in filter(None, (head_named(name).extra for name in heads or ())):
        require_extra(extra)
    writing.check_destination(folder, RECORD, resume, ", or use `resume=True`")
    exists = (folder / RECORD).exists()
    record = run.read_record(folder / RECORD, "comparison", FORMAT_VERSION) if exists else None
    first = next(iter(_earlier_runs(folder)), None)
    stored = first.settings if first else {}
    settings = settings.continuing({name: stored.get(name) for name in _CHOOSE_THE_ROWS})
    if first and first.schema.is_legacy:  # It has to stay a comparison of like with like.
        settings = replace(settings, threshold=settings.threshold or "none")
    whole = load_for(data, settings, first.schema if first else None)
    heads = _default_heads(settings, whole) if heads is None else heads
    record = _record(folder, record, whole, folds, settings.test_fraction)
    dataset, by_fold = _splits(whole, record, settings.seed or 0)
    if not heads or not dataset.test:
        raise InputError("A comparison needs a head to train, and enough rows to test it on.")
    each = _settings_by_head(settings.without(["test_fraction"]), heads, dataset, stored)
    each = _with_earlier_backbone(folder, each, dataset)
    divided = divide(dataset, resolve(each[heads[0]], dataset))
    if not (by_fold or divided.validation):
        raise InputError("A comparison is ranked on validation rows, and there are none.")
    describe_data(divided)

    with writing.locked(folder):
        writing.check_destination(folder, RECORD, resume, ", or use `resume=True`")
        for earlier in _earlier_runs(folder):
            writing.check_same_data(folder, earlier.record, dataset.fingerprint)
        files.write_json(folder / RECORD, record)
        last_rows: Any = resolve(each[heads[0]], whole).last_rows and not whole.schema.is_legacy
        runs, parts = {}, {}
        for head, own in each.items():
            runs[head] = _train(dataset, folder / head, replace(own, last_rows=last_rows))
            parts[head] = [
                runs[head].metrics["test"] if fold is dataset else _score_fold(fold, folder, n, own)
                for n, fold in enumerate(by_fold, 1)
            ] or _score_parts(runs[head], divided.validation)
        comparison = _ranked(folder, runs, parts, divided, len(by_fold) or 1, bool(whole.test))
        files.write_csv(folder / TABLE, comparison.rows)
        results.plot(folder / PLOT, comparison)
    return comparison


def _record(
    folder: Path,
    stored: dict[str, Any] | None,
    data: Dataset,
    folds: int | None,
    share: float | None,
) -> dict[str, Any]:
    """The content of `comparison.json`, which says how the rows are split."""
    is_small = data.schema.is_table and len(data.train) < SMALL_TABLE_ROWS
    usual = SMALL_TABLE_FOLDS if is_small and share is None and not data.test else 1
    asked = {
        "folds": None if folds is None else check_integer("folds", folds, 1, 100),
        "test_fraction": share,
    }
    record = {"folds": usual if stored is None else 1, "test_fraction": TEST_SHARE} | (stored or {})
    for name, value in asked.items():
        if stored and value not in (None, record[name]):
            raise InputError(
                f"Cannot resume {folder}: `{name}` was {record[name]}, and is now {value}."
            )
        record[name] = record[name] if value is None else value
    if share is not None and (record["folds"] > 1 or data.test):
        raise InputError("`test_fraction` does not apply with `folds`, or with a test split.")
    return record | {"format_version": FORMAT_VERSION}


def _splits(data: Dataset, record: dict[str, Any], seed: int) -> tuple[Dataset, list[Dataset]]:
    """The data that each head's run gets, and any folds. Without a test split, it is the first."""
    rows, count = data.train, record["folds"]
    if data.schema.is_table and not data.schema.is_legacy:
        rows = with_copies_together(rows, data.schema)
    folds = (
        [replace(data, train=a, test=b) for a, b in rows.folds(count, seed)] if count > 1 else []
    )
    if not all(fold.train and fold.test for fold in folds):
        raise InputError(f"There are too few rows, groups or times for {count} `folds`.")
    if data.test or folds:
        return data if data.test else folds[0], folds
    rest, test = rows.hold_out(round(record["test_fraction"] * len(rows)), seed)
    return replace(data, train=rest, test=test), []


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


def _with_earlier_backbone(
    folder: Path, each: dict[str, Settings], dataset: Dataset
) -> dict[str, Settings]:
    """Heads that are yet to start get the others' backbone, whatever the default is by now."""
    for earlier in _earlier_runs(folder):
        if "backbone" in head_named(earlier.settings["head"]).options:
            shared = {"backbone": earlier.settings.get("backbone")}
            return {
                head: own if "backbone" in inapplicable(own, dataset) else own.continuing(shared)
                for head, own in each.items()
            }
    return each


def _earlier_runs(folder: Path) -> list[Run]:
    return [found for head in HEADS if (found := writing.latest_run(folder / head))]


def _train(dataset: Dataset, folder: Path, settings: Settings, title: str = "test") -> Run:
    import keras

    with bars_only():
        finished = train(dataset, folder, settings, resume=True)
    keras.backend.clear_session()
    metrics = finished.metrics
    note(f"{settings.head}: {title} {summary(metrics['test'])} after {metrics['seconds']:.1f} s")
    return finished


def _score_fold(fold: Dataset, folder: Path, number: int, settings: Settings) -> dict[str, Any]:
    out = folder / FOLDS / str(number) / str(settings.head)
    finished = _train(fold, out, replace(settings, last_rows=False), f"fold {number}")
    return dict(finished.metrics["test"])


def _score_parts(finished: Run, validation: Split | None) -> list[dict[str, Any]]:
    """The figures on parts of the validation rows, whose spread shows the noise."""
    assert validation is not None
    predictor = open_predictor(finished)
    parts = replace(validation, times=None).folds(_VALIDATION_PARTS, 0)
    return [score(predictor, part) for _, part in parts if part]


def _figures(finished: Run, name: str, data: Dataset) -> dict[str, Any]:
    """The stored figures. A run from before the baselines and figures by class is scored again."""
    stored: dict[str, Any] = finished.metrics[name]
    if stored.keys() & {"baseline_error_percent", "baseline_rmse"}:
        return stored
    return score(open_predictor(finished), getattr(data, name))


def _ranked(
    folder: Path,
    runs: dict[str, Run],
    parts: dict[str, list[dict[str, Any]]],
    data: Dataset,
    folds: int,
    has_own_test: bool,
) -> Comparison:
    """`parts` has each head's figures on the folds, or on parts of the validation rows."""
    tested = ["error_percent", "balanced_error_percent"] if data.train.has_classes else ["rmse"]
    is_rare = data.train.has_classes and has_rare_class(np.bincount(data.train.targets))
    figure, latencies = tested[is_rare], results.latencies_ms(runs, data.train.inputs(slice(1)))
    scores = {head: [part[figure] for part in own] for head, own in parts.items()}
    is_constant = {head: all(map(always_the_same, own)) for head, own in parts.items()}
    rows, keys, warnings = {}, {}, {}
    for head, finished in runs.items():
        metrics = finished.metrics
        row: dict[str, Any] = {"head": head}
        if folds > 1:
            value = float(np.mean(scores[head]))
            spread = float(np.std(scores[head], ddof=1))
            row |= {f"folds_{figure}": value, f"folds_{figure}_spread": spread}
        if data.validation:
            validation = _figures(finished, "validation", data)
            row |= {f"validation_{name}": validation[name] for name in (tested[0], figure)}
        value = value if folds > 1 else validation[figure]
        test = _figures(finished, "test", data)
        row |= {f"test_{name}": test[name] for name in tested}
        if "last_rows" in metrics:
            row[f"last_rows_{figure}"] = metrics["last_rows"][figure]
        rows[head] = row | {
            "seconds": round(metrics["seconds"], 3),
            "latency_ms": round(latencies[head], 3),
            "size_kb": round((finished.path / run.MODEL).stat().st_size / 1000, 1),
        }
        tie_break = sum(part.get("cross_entropy", 0) * part["rows"] for part in parts[head])
        keys[head], warnings[head] = (
            (is_constant[head], value, tie_break),
            cautions(test, f"The head '{head}'"),
        )

    best, *_ = heads = sorted(runs, key=keys.__getitem__)
    overlap = 1 / (folds - 1) if folds > 1 else 0
    tied = [
        head
        for head in heads
        if not is_constant[head] and not is_clear_lead(scores[best], scores[head], overlap)
    ]
    said = [sentence for head in heads for sentence in warnings[head]]
    # Beside the mean over the folds, the first fold's own figures would only distract.
    hidden = ("validation", *["test"] * (not has_own_test)) if folds > 1 else ()
    shown = [name for name in rows[best] if not name.startswith(hidden)]
    return Comparison(folder, [rows[head] for head in heads], said, folds, tied, shown)

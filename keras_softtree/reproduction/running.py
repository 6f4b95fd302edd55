"""Training the cells that are asked for, and no finished one again."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import keras

from keras_softtree import files
from keras_softtree.data import Dataset
from keras_softtree.data.loading import Data
from keras_softtree.errors import InputError, listing
from keras_softtree.progress import bars_only, note
from keras_softtree.reproduction import results
from keras_softtree.reproduction.cells import SOURCES, Cell, choose_cells, table_cells
from keras_softtree.runs import Run, run, writing
from keras_softtree.scoring import summary
from keras_softtree.trainers.gradient import GradientTrainer
from keras_softtree.training import Settings, train
from keras_softtree.training.preparing import load_for, prepare

FORMAT_VERSION = 1
RECORD = "reproduction.json"

_TIMED_SECONDS = 0.3
# Scoring the validation rows and writing checkpoints, over the time of the steps.
_OVERHEAD = 1.1


@dataclass(frozen=True)
class Reproduction:
    rows: list[dict[str, Any]]
    """Those of the table's CSV file."""
    markdown: str
    estimated_seconds: float
    """For the runs that were still to do."""


class _Task(NamedTuple):
    cell: Cell
    settings: Settings
    folder: Path


def reproduce(
    table: int,
    out: str | os.PathLike[str],
    *,
    only: Iterable[str] = (),
    seeds: Sequence[int] | None = None,
    data: Mapping[str, Data] | None = None,
    recipe: str = "default",
    epochs: int | None = None,
    mixed_precision: bool = False,
    estimate_only: bool = False,
) -> Reproduction:
    """Run cells of one of the paper's tables, and write the table as Markdown, CSV and a plot.

    Args:
        table: 1 to 5.
        out: A folder, which all tables may share. Runs that are in it are resumed or kept.
        only: Data sets, models, inputs and strengths to run, such as `["mnist", "SDT-L5"]`.
        seeds: By default as many as the paper had: five for Tables 1 to 3, and else one.
        data: DATA to use in place of a data set's TFDS copy, such as `{"mnist": "mnist.npz"}`.
        recipe: `"default"` or `"paper"`.
        epochs: In place of the recipe's.
        mixed_precision: As for `train`.
        estimate_only: Estimate the time and report what there is, but train nothing.
    """
    folder, cells = Path(out), table_cells(table)
    sources = {**SOURCES, **(data or {})}
    if unknown := sources.keys() - SOURCES.keys():
        raise InputError(f"The paper has no set {listing(unknown)}. It has: {listing(SOURCES)}.")
    shared: dict[str, Any] = {
        "recipe": recipe,
        "epochs": epochs,
        "mixed_precision": mixed_precision,
    }
    chosen = choose_cells(cells, list(only))
    tasks = [
        _Task(cell, settings, results.run_folder(folder, cell, settings))
        for seed in dict.fromkeys(seeds or (range(1, 6) if table <= 3 else [1]))
        for cell in chosen
        for settings in [Settings(**cell.settings(), **shared, seed=seed)]
    ]
    writing.check_destination(folder, RECORD, reuse=True, choices="")
    if (folder / RECORD).exists():
        run.read_record(folder / RECORD, "reproduction", FORMAT_VERSION)
    results.check_outputs(folder, table)

    pending = [task for task in tasks if not (task.folder / run.MODEL).exists()]
    names = dict.fromkeys(task.cell.dataset for task in tasks)
    datasets = {
        name: _load(folder, name, sources[name])
        for name in names
        if name in (data or ()) or any(task.cell.dataset == name for task in pending)
    }
    seconds = _estimate(pending, datasets)
    note(
        f"{len(pending)} of {len(tasks)} runs are still to do. They will take about "
        f"{timedelta(seconds=round(sum(seconds)))}."
    )
    with writing.locked(folder):
        files.write_json(folder / RECORD, {"format_version": FORMAT_VERSION})
        try:
            if not estimate_only:
                _train_all(pending, seconds, datasets)
        finally:
            rows = results.write(folder, table, cells)
    return Reproduction(rows, results.markdown(rows), sum(seconds))


def _load(folder: Path, name: str, source: Data) -> Dataset:
    earlier = [Run(p.parent) for p in folder.glob(f"{results.RUNS}/*/{name}_*/*/{run.RECORD}")]
    dataset = load_for(source, Settings(), earlier[0].schema if earlier else None)
    if dataset.test is None:
        raise InputError(f"{dataset.source} has no test split to compare with the paper's figures.")
    for each in earlier:
        writing.check_same_data(folder, each.record, dataset.fingerprint)
    return dataset


def _estimate(tasks: list[_Task], datasets: dict[str, Dataset]) -> list[float]:
    """Time a few steps of each kind of model. Behind a backbone, heads cost about the same."""
    seconds: dict[Any, float] = {}

    def kind(task: _Task) -> Any:
        dataset, settings = datasets[task.cell.dataset], task.settings
        head = task.cell.model if settings.backbone == "none" else None
        return dataset.schema.input_shape, len(dataset.train), settings.backbone, head

    for task in tasks:
        if kind(task) not in seconds:
            seconds[kind(task)] = _time(task, datasets[task.cell.dataset])
    return [seconds[kind(task)] for task in tasks]


def _time(task: _Task, dataset: Dataset) -> float:
    began = time.monotonic()
    trainer = prepare(dataset, task.settings)
    assert isinstance(trainer, GradientTrainer)
    learner = trainer.learner
    blocks, count = learner.take_steps(0), 0
    next(blocks)
    traced = time.monotonic()
    for steps, _ in blocks:
        count += steps
        if time.monotonic() - traced > _TIMED_SECONDS:
            break
    pace = (time.monotonic() - traced) / max(count, 1)
    return 2 * (traced - began) + _OVERHEAD * pace * learner.batches.steps


def _train_all(tasks: list[_Task], seconds: list[float], datasets: dict[str, Dataset]) -> None:
    began, failures = time.monotonic(), []
    for number, (cell, settings, folder) in enumerate(tasks, 1):
        title = f"{number}/{len(tasks)} {cell.name}, seed {settings.seed}"
        try:
            with bars_only():
                figures = train(datasets[cell.dataset], folder, settings, resume=True).metrics
        except InputError as error:  # One cell that diverges should not cost a night of others.
            failures.append(f"{title}: {error}")
            note(failures[-1])
            continue
        finally:
            keras.backend.clear_session()
        left = (time.monotonic() - began) * sum(seconds[number:]) / sum(seconds[:number])
        note(f"{title}: test {summary(figures['test'])}; {timedelta(seconds=round(left))} left")
    if failures:
        raise InputError(f"{len(failures)} of {len(tasks)} runs failed. The first: {failures[0]}")

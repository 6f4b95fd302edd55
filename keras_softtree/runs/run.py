"""Reading a run folder."""

import csv
import json
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_softtree.data import Schema
from keras_softtree.data.known_rows import KnownRows
from keras_softtree.errors import InputError

if TYPE_CHECKING:
    import keras

FORMAT_VERSION = 6
"""2 added a table's columns, 3 the hierarchy, 4 how cells are read, 5 each column's extent, and 6
boosted forests and quantiles.

All open as they are.
"""

RECORD = "run.json"
MODEL = "model.keras"
METRICS = "metrics.json"
HISTORY = "history.csv"
CURVES = "curves.png"
ROWS = "rows.npz"
CHECKPOINT = "checkpoint.npz"
LOGS = "tensorboard"
LOG_SUFFIX = ".softtree"
"""Tells our event files from a user's own."""


def read_record(path: Path, kind: str, version: int) -> dict[str, Any]:
    """Read the JSON file that says what a stored folder is, if this release can."""
    if not path.parent.exists():
        raise InputError(f"There is no file or folder '{path.parent}'.")
    if not path.is_file():
        raise InputError(f"{path.parent} is not a {kind}: it has no {path.name}.")
    return parse_record(path.read_bytes(), path, kind, version)


def parse_record(content: bytes, path: Path, kind: str, version: int) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(content)
        newer = record["format_version"] > version
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is not of a {kind}: {error!r}") from error
    if newer:
        raise InputError(
            f"{path} is of a {kind} in format {record['format_version']}, and this release reads "
            f"up to format {version}. Upgrade keras-softtree."
        )
    return record


class Run:
    """A run folder. It can be passed wherever a path to one can.

    Attributes:
        path: The folder.
        record: The content of `run.json`.
        settings: Every setting, with the recipe's choices filled in. Those that do not apply are
            off or None.
        schema: The input shape or columns, and the class names.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.record = read_record(self.path / RECORD, "run", FORMAT_VERSION)
        try:
            self.settings: dict[str, Any] = dict(self.record["settings"])
            self.schema = Schema.from_json(self.record["schema"])
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{self.path / RECORD} is damaged: {error!r}") from error

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def finished(self) -> bool:
        return (self.path / MODEL).exists()

    @cached_property
    def model(self) -> "keras.Model":
        """It takes raw inputs: for a table, a dictionary of columns."""
        if not self.finished:
            raise InputError(
                f"The run {self.path} has no {MODEL}: it has not finished. If it was stopped, "
                "train again with `resume=True`."
            )
        from keras_softtree.layers.column_codes import behind_columns
        from keras_softtree.runs.keras_file import load_keras_file

        model = load_keras_file(self.path / MODEL)
        shapes = (tuple(behind_columns(model).input_shape[1:]), model.output_shape[-1])
        if shapes != (self.schema.input_shape, self.schema.outputs):
            raise InputError(f"{self.path / MODEL} is not the model that {RECORD} describes.")
        return model

    @property
    def metrics(self) -> dict[str, Any]:
        """Scores under "validation" and "test", where there were such rows."""
        metrics: dict[str, Any] = json.loads((self.path / METRICS).read_bytes())
        return metrics

    @property
    def known_rows(self) -> KnownRows | None:
        """The rows that it was trained and validated on, if it has a record of them."""
        return KnownRows.load(self.path / ROWS) if (self.path / ROWS).exists() else None

    @property
    def history(self) -> list[dict[str, float]]:
        """One row for each epoch. A converted run has none."""
        if self.record.get("converted"):
            return []
        with (self.path / HISTORY).open(encoding="utf-8", newline="") as file:
            return [{k: float(v) for k, v in row.items()} for row in csv.DictReader(file)]

"""What the loader needs from each kind of DATA."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from keras_softtree.data.schema import Schema
from keras_softtree.data.store import RowStore

TABLE_FILES = "a .csv, .tsv, .csv.gz, .xlsx or .parquet file"

_TABLE_SUFFIXES = {
    "text": tuple(f".{name}{end}" for name in ("csv", "tsv", "tab", "txt") for end in ("", ".gz")),
    "parquet": (".parquet", ".pq"),
    "workbook": (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"),
}


def as_path(data: Any) -> Path | None:
    return Path(data).expanduser() if isinstance(data, str | os.PathLike) and data != "" else None


def is_table(data: Any) -> bool:
    """Whether DATA is a DataFrame or a table's file. This does not import pandas."""
    if (path := as_path(data)) is None:
        return hasattr(data, "iloc")
    return table_kind(path) is not None and not path.is_dir()


def table_kind(path: Path) -> str | None:
    name = path.name.lower()
    return next((kind for kind, ends in _TABLE_SUFFIXES.items() if name.endswith(ends)), None)


class Labels(NamedTuple):
    """Labels as the source has them. With `names`, the values are indices into it."""

    values: np.ndarray
    names: Sequence[str] | None = None
    numbered: bool = True
    """False if the values are only our count of the names, as with folders."""


class Part(NamedTuple):
    store: RowStore
    labels: Labels | None
    files: Sequence[str] | None = None


class Source(Protocol):
    """A kind of DATA. Its module has `open_source(data, labelled)`, which is None for others."""

    title: str

    @property
    def parts(self) -> Collection[str]:
        """Some of "train", "validation" and "test". Data with no splits is all "train"."""

    @property
    def is_pictures(self) -> bool:
        """Whether rows are pictures from 0 to 255, which can be brought to any size."""

    def natural_shape(self, largest: tuple[int, int] | None) -> tuple[int, ...]:
        """The row shape to train on unless the user asks for another. Pictures fit `largest`."""

    def read(self, part: str, schema: Schema) -> Part:
        """Decode a part to rows that a model takes. Pictures are resized and scaled for it."""

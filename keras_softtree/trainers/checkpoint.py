"""The state from which a stopped run resumes, in one `.npz` file of named arrays."""

import itertools
import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

import keras
import numpy as np

from keras_softtree import files
from keras_softtree.errors import InputError, listing

VERSION = 2
"""Version 1 had no such number, and stored its arrays by position."""


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    epoch_totals: list[float] = field(default_factory=lambda: [0.0, 0.0])
    """The sums of the loss and the error over this epoch's steps."""
    history: list[dict[str, float]] = field(default_factory=list)


def save(path: Path, variables: list[keras.Variable], position: Position) -> None:
    arrays = {name: v.numpy() for name, v in zip(_names(variables), variables, strict=True)}
    with files.atomic_write(path) as draft:
        np.savez(draft, version=VERSION, position=json.dumps(asdict(position)), **arrays)


def restore(path: Path, variables: list[keras.Variable]) -> Position:
    """Load the checkpoint into `variables`. With no checkpoint, the run is at its start."""
    if not path.exists():
        return Position()
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            version = int(stored.get("version", 1))
            if version > VERSION:
                raise InputError(
                    f"{path} is a checkpoint in format {version}, and this release reads up to "
                    f"format {VERSION}. Upgrade keras-softtree."
                )
            names = (
                _names(variables) if version > 1 else [f"arr_{i}" for i in range(len(variables))]
            )
            if odd := set(names) ^ (set(stored.files) - {"version", "position"}):
                raise ValueError(
                    f"it differs in {listing(sorted(odd), 3)}. The model, or a callback that sets "
                    "the learning rate, is not as it was"
                )
            for name, variable in zip(names, variables, strict=True):
                variable.assign(stored[name])
            return Position(**json.loads(stored["position"].item()))
    except InputError:
        raise
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot resume from {path}: {error}. Delete it to train from the start."
        ) from error


def _names(variables: list[keras.Variable]) -> list[str]:
    """Each variable's path, and its number among those with the same path.

    The numbers that Keras adds to names, as in `conv2d_7`, depend on what else the process has
    built. So they are left out.
    """
    counts: dict[str, Iterator[int]] = defaultdict(itertools.count)
    paths = (re.sub(r"_\d+(?=[_/]|$)", "", variable.path) for variable in variables)
    return [f"{path}:{next(counts[path])}" for path in paths]

"""The state that a stopped run goes on from, in one file that is replaced whole."""

import json
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

import keras
import numpy as np

from keras_softtree import files
from keras_softtree.errors import InputError


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    epoch_totals: list[float] = field(default_factory=lambda: [0.0, 0.0])
    """The sums of the loss and the error over this epoch's steps."""
    history: list[dict[str, float]] = field(default_factory=list)


def save(path: Path, variables: list[keras.Variable], position: Position) -> None:
    with files.whole(path) as draft:
        values = (variable.numpy() for variable in variables)
        np.savez(draft, *values, position=json.dumps(asdict(position)))


def restore(path: Path, variables: list[keras.Variable]) -> Position:
    """Load the checkpoint into `variables`. With no checkpoint, the run is at its start."""
    if not path.exists():
        return Position()
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            if len(stored.files) != len(variables) + 1:
                raise ValueError("it is of another model")
            for number, variable in enumerate(variables):
                variable.assign(stored[f"arr_{number}"])
            return Position(**json.loads(stored["position"].item()))
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot resume from {path}: {error}. Delete it to train from the start."
        ) from error

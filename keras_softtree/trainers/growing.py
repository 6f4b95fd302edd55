"""Training a model in one go, with no epochs and no checkpoints."""

import time
from abc import ABC, abstractmethod
from pathlib import Path

import keras

from keras_softtree.errors import InputError
from keras_softtree.scoring import Predictor, running_score
from keras_softtree.trainers.history import write_history
from keras_softtree.trainers.trainer import Job, TrainingResult

_SCORED_ROWS = 20_000


class GrowingTrainer(ABC):
    def __init__(self, job: Job) -> None:
        if job.callbacks or job.loss is not None:
            raise InputError(f"The head '{job.settings.head}' takes no callbacks and no loss.")
        self.job = job

    @abstractmethod
    def grow(self) -> tuple[keras.Model, Predictor]:
        """The same job always gives the same model."""

    def restore(self, checkpoint: Path) -> int:
        return 0

    def plan(self) -> str:
        return f"Growing {self.job.settings.head}."

    def blank_model(self) -> keras.Model:
        """It has no shape until it is grown."""
        return self.grow()[0]

    def train(self, folder: Path | None = None, tensorboard: bool = False) -> TrainingResult:
        began, data = time.monotonic(), self.job.data
        model, predictor = self.grow()
        seconds = time.monotonic() - began
        row: dict[str, float] = {"epoch": 1}
        for prefix, split in (
            ("", data.train.sample(_SCORED_ROWS)),
            ("validation_", data.validation),
        ):
            if split:
                figures = running_score(predictor, split)
                row |= {prefix + name: value for name, value in figures.items() if name != "rows"}
        if folder is not None:
            write_history(folder, [row], tensorboard)
        return TrainingResult(model, [row], seconds, predictor=predictor)

"""What a trainer is given, what it does, and what it returns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from keras_softtree.recipes import RECIPES, Recipe
from keras_softtree.settings import Resolved

if TYPE_CHECKING:
    import keras

    from keras_softtree.data import Dataset, Split
    from keras_softtree.scoring import Predictor
    from keras_softtree.trainers.devices import Devices


class Job(NamedTuple):
    settings: Resolved
    data: Dataset
    """With the validation rows held out."""
    devices: Devices
    callbacks: Sequence[keras.callbacks.Callback] = ()
    loss: Any = None
    """The user's own, or None."""
    may_use_xla: bool = True
    """TensorFlow never frees what XLA compiles: about 14 MB for each model that is trained."""
    frozen: keras.Model | None = None
    """The backbone that `data` has already been through, if any."""

    @property
    def recipe(self) -> Recipe:
        return RECIPES[self.settings.recipe]


class TrainingResult(NamedTuple):
    model: keras.Model
    """For a table, it takes codes."""
    history: list[dict[str, float]]
    seconds: float
    kept_epoch: int | None = None
    before_training: keras.Model | None = None
    """A softened tree as it started."""
    predictor: Predictor | None = None
    """One for `model`, if training has already traced it."""
    for_predictor: Callable[[Split], Split] = lambda split: split
    """Rows as `predictor` takes them. After a frozen backbone, it takes their features."""


class Trainer(Protocol):
    """Fits one model. Making a trainer checks the job, and writes nothing."""

    job: Job

    def restore(self, checkpoint: Path) -> int:
        """Load the checkpoint if there is one, and return the number of steps already taken."""

    def plan(self) -> str:
        """One sentence on what is about to be trained."""

    def blank_model(self) -> keras.Model:
        """A model of the final shape, into which trained weights can be loaded."""

    def train(self, folder: Path | None = None, tensorboard: bool = False) -> TrainingResult:
        """Train to the end. The history and checkpoints go into `folder`, if there is one."""

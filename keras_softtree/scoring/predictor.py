"""One way to ask any model, Keras or exported, for its answers."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from keras_softtree.data import Schema, Split
from keras_softtree.data.dataset import batch_rows


class Answers(NamedTuple):
    outputs: np.ndarray
    """`(rows, outputs)` probabilities or values."""
    leaf: np.ndarray | None = None
    """The leaf that each row reaches, if there is a single tree."""
    one_path: np.ndarray | None = None
    """The outputs under hard routing, if both routings can be had."""
    mixture: np.ndarray | None = None
    """The outputs under soft routing, likewise."""
    answer_leaf: np.ndarray | None = None
    """The end of the path that explains the answer: in a class tree, the predicted class's leaf."""
    steps: np.ndarray | None = None
    """`(rows, depth)`: in a soft tree, the probability of each turn on that path, then ones."""


class Predictor(Protocol):
    @property
    def schema(self) -> Schema: ...

    def __call__(self, inputs: np.ndarray) -> Answers: ...


class WithSchema(NamedTuple):
    """Any function of a batch, as a `Predictor`."""

    schema: Schema
    answer: Callable[[np.ndarray], Answers]

    def __call__(self, inputs: np.ndarray) -> Answers:
        return self.answer(inputs)


def outputs_for(predictor: Predictor, split: Split) -> np.ndarray:
    batches = split.batches(batch_rows(predictor.schema))
    return np.concatenate([predictor(inputs).outputs for inputs, _ in batches])

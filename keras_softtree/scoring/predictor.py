"""One way to ask any model, Keras or exported, for its answers."""

from typing import NamedTuple, Protocol

import numpy as np

from keras_softtree.data import Schema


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

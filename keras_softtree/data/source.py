"""What the loader needs from each kind of DATA."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from keras_softtree.data.dataset import Schema
from keras_softtree.data.store import RowStore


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
    @property
    def parts(self) -> Collection[str]:
        """Some of "train", "validation" and "test". Data with no splits is all "train"."""

    @property
    def is_pictures(self) -> bool:
        """Whether rows are pictures from 0 to 255, which can be brought to any size."""

    def natural_shape(self) -> tuple[int, ...]:
        """The row shape to train on unless the user asks for another."""

    def read(self, part: str, schema: Schema) -> Part:
        """Decode a part to rows that a model takes. Pictures are resized and scaled for it."""

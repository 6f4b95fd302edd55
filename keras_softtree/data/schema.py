"""What the data is: the kind of input, and the task."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from keras_softtree.columns import Column
from keras_softtree.data.scale import PixelScale
from keras_softtree.errors import InputError, check_number
from keras_softtree.trees.hierarchy import Hierarchy

INPUTS = "inputs"
"""The name of a model's only input."""


@dataclass(frozen=True)
class Schema:
    """What a model takes and returns. Other code asks this for the task and the kind of input."""

    input_shape: tuple[int, ...]
    """`(height, width, channels)` or `(features,)`."""
    pixel_max: float | None
    """The value of a white pixel, 255 or 1. None if the inputs are not plain pixels."""
    class_names: tuple[str, ...] | None
    """None for regression."""
    outputs: int
    columns: tuple[Column, ...] | None = None
    """For a table, what each input is."""
    target: str | None = None
    """For a table, the name of the column to predict."""
    pixel_scale: PixelScale | None = field(default=None, compare=False)
    """The values of the training rows, if they were pixels."""
    numbered_classes: bool = field(default=True, compare=False)
    """Whether the training data numbered the classes. If not, their order is only our sorting."""
    jpeg_draft: bool = field(default=True, compare=False)
    """Whether large JPEGs are shrunk while they are decoded, which changes pixels slightly."""
    hierarchy: Hierarchy | None = field(default=None, compare=False)
    """How the model's tree groups the classes, if it has a leaf for each."""
    target_reading: Column | None = field(default=None, compare=False)
    """For a table, how the target's cells are read."""
    delimiter: str | None = field(default=None, compare=False)
    """That of the training table, if it was a text file."""
    origin: tuple[float, ...] | None = None
    """For large targets that differ little: the head predicts their differences from these."""
    threshold: float | None = field(default=None, compare=False)
    """With two classes, the probability above which the second is predicted, if not a half."""
    quantile: float | None = field(default=None, compare=False)
    """The quantile of the target that is predicted, if not its mean."""

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Schema":
        names, outputs = content["class_names"], int(content["outputs"])
        if names is not None and len(names) != outputs:
            raise ValueError(f"there are {len(names)} class names for {outputs} outputs")
        shape = tuple(map(int, content["input_shape"]))
        columns = content.get("columns") and tuple(map(Column.from_json, content["columns"]))
        names = names and tuple(map(str, names))
        # Older records lack the later fields. Names that we sorted, or that are the labels
        # themselves, may or may not have been numbered in the training data.
        numbered = bool(names) and list(names) != sorted(names) and not any(map(str.isdigit, names))
        return cls(
            *(shape, content["white"], names, outputs, columns, content.get("target")),
            pixel_scale=PixelScale(*stored) if (stored := content.get("pixel_scale")) else None,
            numbered_classes=content.get("numbered_classes", numbered),
            jpeg_draft=content.get("jpeg_draft", False),
            hierarchy=content.get("hierarchy")
            and Hierarchy.read(content["hierarchy"], None, outputs),
            target_reading=(reading := content.get("target_reading")) and Column.from_json(reading),
            delimiter=content.get("delimiter"),
            origin=(origin := content.get("origin")) and tuple(map(float, origin)),
            threshold=content.get("threshold"),
            quantile=content.get("quantile"),
        )

    def to_json(self) -> dict[str, Any]:
        content = {each.name: getattr(self, each.name) for each in fields(self)}
        content["columns"] = self.columns and [column.to_json() for column in self.columns]
        for name in ("hierarchy", "target_reading"):
            content[name] = content[name] and content[name].to_json()
        return {"white" if k == "pixel_max" else k: value for k, value in content.items()}

    def overridden(
        self, class_names: Sequence[str] | None, pixel_max: float | None, target: str | None
    ) -> "Schema":
        """This schema with whatever of these the user has said about a model."""
        given: dict[str, Any] = {}
        if class_names is not None:
            count = self.outputs if self.is_classification else None
            given["class_names"] = check_class_names(class_names, count)
        if pixel_max is not None and self.is_image:
            given["pixel_max"] = check_number("white", pixel_max, 0, ends="()")
        if target is not None:
            if not self.is_table:
                raise InputError("`target` applies only to a model that takes a table.")
            given["target"] = target
        return replace(self, **given)

    def class_scores(self, probabilities: Any) -> Any:
        """What a prediction is the largest of: the probabilities, weighed by any threshold."""
        if self.threshold is None:
            return probabilities
        return probabilities * np.array([self.threshold, 1 - self.threshold], np.float32)

    def predicted(self, probabilities: np.ndarray) -> np.ndarray:
        """The class number of each row."""
        return np.asarray(self.class_scores(probabilities).argmax(axis=-1))

    def threshold_in_words(self, number: int) -> str:
        assert self.threshold is not None
        least = self.threshold if number else 1 - self.threshold
        return f"'{(self.class_names or ())[number]}' above a probability of {least:.3g}"

    @property
    def is_legacy(self) -> bool:
        """Whether it is a table of a run in format 3 or older, which is prepared as it was then."""
        return any(column.legacy for column in self.columns or ())

    @property
    def is_classification(self) -> bool:
        return self.class_names is not None

    @property
    def task(self) -> str:
        return "classification" if self.is_classification else "regression"

    @property
    def is_table(self) -> bool:
        return self.columns is not None

    @property
    def is_image(self) -> bool:
        return len(self.input_shape) == 3

    @property
    def input_size(self) -> int:
        return math.prod(self.input_shape)

    @property
    def known_pixel_max(self) -> float | None:
        """`pixel_max`, unless the training arrays stayed too far below it, as with 0 to 16."""
        too_dark = (
            self.pixel_max and self.pixel_scale and self.pixel_scale.peak < self.pixel_max / 8
        )
        return None if too_dark else self.pixel_max

    @property
    def takes_pictures(self) -> bool:
        """Whether rows are plain grey or colour pixels."""
        return self.known_pixel_max is not None and self.input_shape[2:] in ((1,), (3,))


def check_class_names(names: Sequence[str], probabilities: int | None) -> tuple[str, ...]:
    """The names as text, if a model that returns this many probabilities can have them."""
    if len(names) != probabilities:
        returns = f"{probabilities} probabilities" if probabilities else "something else"
        raise InputError(
            f"{len(names)} class names need a model that returns as many probabilities. "
            f"This one returns {returns}."
        )
    return tuple(map(str, names))

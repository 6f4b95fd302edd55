"""Values as short text."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from keras_softtree.columns import Column
from keras_softtree.data import Schema


class Alternative(NamedTuple):
    prediction: str
    probability: float


class Answer(NamedTuple):
    """What a model says about one input."""

    outputs: np.ndarray
    prediction: str
    probability: float | None = None
    alternative: Alternative | None = None
    threshold: str | None = None

    @property
    def heading(self) -> str:
        chance = "" if self.probability is None else f", with {self.probability:.3f}"
        return f"Prediction: {self.prediction}{chance}"

    @property
    def remarks(self) -> list[str]:
        sentences = [f"The model predicts {self.threshold}."] if self.threshold else []
        if (other := self.alternative) and other.probability:
            chance = f"{other.probability:.3f}" if other.probability >= 5e-4 else "under 0.001"
            sentences.append(f"The likeliest other answer is {other.prediction}, with {chance}.")
        return sentences

    def to_json(self) -> dict[str, Any]:
        return {
            "prediction": self.prediction,
            "probability": self.probability,
            "alternative": self.alternative and self.alternative._asdict(),
            **({"values": self.outputs.tolist()} if self.probability is None else {}),
        }


@dataclass(frozen=True, eq=False)
class Explanation:
    """What every kind of explanation has."""

    answer: Answer

    @property
    def outputs(self) -> np.ndarray:
        return self.answer.outputs

    @property
    def prediction(self) -> str:
        return self.answer.prediction

    @property
    def probability(self) -> float | None:
        """Of the prediction. None for regression."""
        return self.answer.probability

    @property
    def alternative(self) -> Alternative | None:
        """The likeliest other class."""
        return self.answer.alternative


def answer_in_words(schema: Schema, outputs: np.ndarray) -> Answer:
    if (names := schema.class_names) is None:
        return Answer(outputs, values_text(outputs, schema))
    order = np.argsort(-schema.class_scores(outputs), kind="stable")
    first, second = (Alternative(names[k], float(outputs[k])) for k in order[:2])
    rule = None if schema.threshold is None else schema.threshold_in_words(schema.threshold < 0.5)
    return Answer(outputs, *first, second, rule)


def side_of(node: int) -> str:
    return "left" if node % 2 else "right"


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def value_text(value: float, schema: Schema | None = None) -> str:
    """To four digits or to the whole number, counted from any origin of the schema."""
    origin = schema.origin[0] if schema and schema.origin else 0
    rest = float(value) - origin
    return f"{origin + (round(rest) if 1000 <= abs(rest) < 1e15 else float(f'{rest:.4g}')):.15g}"


def values_text(values: np.ndarray, schema: Schema) -> str:
    texts = [value_text(value, schema) for value in values[:4].tolist()]
    return ", ".join(texts) + (", …" if len(values) > 4 else "")


def cell_text(column: Column, code: float) -> str:
    if np.isnan(code):
        return f"{column.name} is missing"
    return f"{column.title} = {column.text(code)}"


def strongest_inputs(values: np.ndarray, count: int = 4) -> str:
    """The largest weights or pushes of a feature vector."""
    flat = values.ravel()
    return ", ".join(f"x[{i}] {flat[i]:+.3g}" for i in np.argsort(-np.abs(flat))[:count])

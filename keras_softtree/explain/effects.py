"""How far each column of one row moves any model's answer from that for a typical row."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from keras_softtree.columns import sources
from keras_softtree.data import Schema
from keras_softtree.data.dataset import batch_rows
from keras_softtree.data.store import rows_per_chunk
from keras_softtree.explain.words import Explanation, answer_in_words, cell_text, value_text
from keras_softtree.names import one_line
from keras_softtree.scoring import Predictor

_SHOWN = 10
_MOST_ROWS, _MOST_VALUES = 8192, 20_000_000
_MOST_PARTS, _PATCHES_A_SIDE = 2000, 8


class Effect(NamedTuple):
    name: str
    cell: str
    """Such as "age = 42"."""
    typical: str
    change: float


@dataclass(frozen=True, eq=False)
class Effects(Explanation):
    """The changes add up to the gap between `start` and the answer's probability, or its value."""

    start: float
    """The probability of the same class, or the value, for the typical row."""
    effects: list[Effect]
    """The largest first. Cells that are typical, or that change nothing, are left out."""
    evidence: np.ndarray
    """The changes, shaped like the input."""
    schema: Schema
    reference: str
    """What `start` is the answer for, in words."""

    def heading(self) -> str:
        reference = self.reference
        if self.probability is None:
            return f"For {reference} it is {value_text(self.start, self.schema)}. From there:"
        return f"For {reference}, {self.prediction} has {self.start:.3f}. From there:"

    def shown(self) -> list[tuple[str, str, float]]:
        """The largest changes, and the rest as one: in figures, in words, and as numbers."""
        listed = [
            (e.change, e.cell + f" (typical: {e.typical})" * bool(e.typical)) for e in self.effects
        ]
        if len(rest := listed[_SHOWN:]) > 1:
            listed[_SHOWN:] = [(sum(change for change, _ in rest), f"{len(rest):,} more")]

        def figures(change: float) -> str:
            return (
                f"{change:+.3f}"
                if self.probability is not None
                else "+" * (change >= 0) + value_text(change)
            )

        return [(figures(change), words, change) for change, words in listed]

    def lines(self) -> list[str]:
        shown = self.shown()
        width = max((len(figures) for figures, *_ in shown), default=0)
        changes = [f"  {figures:>{width}}  {words}" for figures, words, _ in shown]
        return [self.heading(), *(changes or ["  no change"])]

    def to_json(self) -> dict[str, Any]:
        """What `softtree why --json` prints for a head that is not a single tree."""
        totals = self.start + np.cumsum([effect.change for effect in self.effects])
        steps = [
            {"question": effect.name, "answer": effect.cell, "probability": None}
            | {"value" if self.probability is None else "probability": total}
            for effect, total in zip(self.effects, totals.tolist(), strict=True)
        ]
        return self.answer.to_json() | {"steps": steps} | self.as_fields()

    def as_fields(self) -> dict[str, Any]:
        return {"start": self.start, "effects": [effect._asdict() for effect in self.effects]}

    def __str__(self) -> str:
        lines = [self.answer.heading, *self.lines(), *self.answer.remarks]
        return "\n".join(one_line(line, 1000) for line in lines)


def effects_of(
    predictor: Predictor, row: np.ndarray, baseline: np.ndarray | float = 0.0
) -> Effects:
    """The Shapley values of a row's parts, against one reference row.

    That is Sundararajan and Najmi's Baseline Shapley (2020). A table's reference is its typical
    training row, and any other is `baseline`. With several targets, the first is explained.
    """
    schema, outputs = predictor.schema, predictor(row[None]).outputs[0]
    followed = int(schema.predicted(outputs)) if schema.is_classification else 0
    reference = np.broadcast_to(baseline, row.shape).astype(np.float32)
    if schema.columns:  # A category's code of 0 is the commonest.
        typical = [0 if c.categories else c.typical for c in schema.columns]
        reference = np.array(typical, np.float32)
    part_of, names = _parts(schema)
    same = (row == reference) | (np.isnan(row) & np.isnan(reference))
    moved = np.unique(part_of[~same])

    def values(taken: np.ndarray) -> np.ndarray:
        """The output for each choice of the parts that are taken from the row."""
        masks = np.zeros((len(taken), len(names)), bool)
        masks[:, moved] = taken
        size = min(batch_rows(schema), rows_per_chunk(row.shape))
        batches = (
            np.where(masks[i : i + size, part_of], row, reference)
            for i in range(0, len(masks), size)
        )
        return np.concatenate(
            [predictor(x).outputs[:, followed] for x in batches], dtype=np.float64
        )

    changes = np.zeros(len(names))
    changes[moved] = shapley_values(values, len(moved), min(_MOST_ROWS, _MOST_VALUES // row.size))
    effects = [
        Effect(
            names[part],
            *_cells(schema, names[part], part_of == part, row, reference),
            changes[part].item(),
        )
        for part in moved[np.argsort(-np.abs(changes[moved]), kind="stable")]
        if changes[part]
    ]
    start = float(values(np.zeros((1, len(moved)), bool))[0])
    plain = "the baseline" if reference.any() else "an input of zeros"
    answer, words = answer_in_words(schema, outputs), "a typical row" if schema.columns else plain
    return Effects(answer, start, effects, changes[part_of], schema, words)


def shapley_values(values: Any, parts: int, budget: int) -> np.ndarray:
    """Each part's mean gain over all orders, or over as many as `budget` calls allow.

    Either way they add up to the gap between taking all parts and none.

    >>> shapley_values(lambda taken: taken[:, 0] * (2.0 + 4 * taken[:, 1]), 2, 100).tolist()
    [4.0, 2.0]
    """
    if not parts:
        return np.zeros(0)
    if 2**parts <= budget:
        taken = np.array(list(itertools.product((False, True), repeat=parts)))
        found = values(taken)
        weights = np.array([1 / (parts * math.comb(parts - 1, n)) for n in range(parts)])
        return np.array(
            [(found[own] - found[~own]) @ weights[taken[~own].sum(axis=1)] for own in taken.T]
        )
    random = np.random.default_rng(0)
    turns = np.array([random.permutation(parts) for _ in range(max(1, budget // parts // 2))])
    turns = np.r_[turns, parts - 1 - turns]  # An order and its reverse err in opposite ways.
    taken = turns[:, None] < np.arange(parts + 1)[:, None]
    gains = np.diff(values(taken.reshape(-1, parts)).reshape(len(turns), -1))
    return np.asarray(np.take_along_axis(gains, turns, axis=1).mean(axis=0))


def _parts(schema: Schema) -> tuple[np.ndarray, list[str]]:
    """Each input value's part, and their names: columns, patches of an image, or features."""
    shape = schema.input_shape
    if schema.columns:
        own = sources(schema.columns)
        return np.repeat(range(len(own)), [p.stop - p.start for _, p in own]), [
            c.name for c, _ in own
        ]
    if len(shape) == 1:
        parts, names = _stretches(shape[0], _MOST_PARTS)
        return parts, [f"x[{name}]" for name in names]
    (rows, down), (columns, across) = (_stretches(side, _PATCHES_A_SIDE) for side in shape[:2])
    patches = (rows[:, None] * len(across) + columns).reshape(*shape[:2], *[1] * len(shape[2:]))
    return np.broadcast_to(patches, shape), [f"x[{a}, {b}]" for a in down for b in across]


def _stretches(length: int, most: int) -> tuple[np.ndarray, list[str]]:
    size = math.ceil(length / most)
    names = [f"{i}:{min(i + size, length)}" if size > 1 else str(i) for i in range(0, length, size)]
    return np.arange(length) // size, names


def _cells(
    schema: Schema, name: str, own: np.ndarray, row: np.ndarray, reference: np.ndarray
) -> tuple[str, str]:
    if not schema.columns:
        return name + (f" = {row[own][0]:.7g}" if own.sum() == 1 else ""), ""
    column, typical = schema.columns[own.argmax()], reference[own][0]
    return cell_text(column, row[own][0]), "missing" if np.isnan(typical) else column.text(typical)

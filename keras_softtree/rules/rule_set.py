"""A hard tree over the columns of its input."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from keras_softtree.columns import Column, sources
from keras_softtree.data import Schema
from keras_softtree.scoring.leaves import LeafFigures
from keras_softtree.trees.conditions import Term
from keras_softtree.trees.splits import HardSplits


@dataclass(frozen=True, eq=False)
class RuleSet:
    splits: HardSplits
    schema: Schema
    figures: LeafFigures = field(default_factory=dict)

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """For an array, one for each value. Every part of a date says how its cells are read."""
        if own := self.schema.columns:
            return tuple(
                replace(part, day_first=first.day_first, missing=first.missing)
                for first, parts in sources(own)
                for part in own[parts]
            )
        places = (f"x[{index}]" for index in range(self.schema.input_size))
        return tuple(map(Column, self.splits.feature_names or places))

    @property
    def has_names(self) -> bool:
        return bool(self.schema.columns or self.splits.feature_names)

    def terms(self) -> Iterator[Term]:
        return (term for gate in self.splits.gates.values() for term in gate.terms)

    @cached_property
    def used(self) -> list[int]:
        """The columns that a gate reads."""
        return sorted({term.column for term in self.terms()})

    @cached_property
    def answers(self) -> list[str] | list[tuple[float, ...]]:
        """Each leaf's class, or its values."""
        values, names = self.splits.values, self.schema.class_names
        if names:
            return [names[number] for number in self.schema.predicted(values)]
        exact = values.astype(str).astype(float) + (self.schema.origin or 0)
        return [tuple(float(f"{value:.15g}") for value in own) for own in exact]

    def leaf(self, node: int) -> int:
        return self.splits.shape.position[node] - self.splits.shape.num_gates

    def branches(self, node: int) -> Iterator[tuple[int | None, int]]:
        """Those of an if, elif and else from this node: the gate of each, and where it leads."""
        while node in self.splits.gates:
            yield node, 2 * node + 1
            node = 2 * node + 2
        yield None, node


def shortest(value: float) -> str:
    """The fewest digits that are read as the same float32.

    >>> shortest(np.float32(2.45)), shortest(3.0)
    ('2.45', '3')
    """
    return f"{float(str(np.float32(value))):.15g}"

"""The gates of a hard tree: a weighted sum of a few cells, against a limit."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from keras_softtree.trees.shape import TreeShape, level_of

MISSING = -2
"""Among a term's members, a missing cell. An unknown category is -1."""


class Term(NamedTuple):
    """`weight` times a cell or, with `members`, times 1 if its code is among them and else 0."""

    column: int
    weight: float = 1.0
    fill: float = 0.0
    """What a missing number counts as. It is infinite in a classic tree."""
    members: tuple[int, ...] | None = None

    def values(self, rows: np.ndarray) -> np.ndarray:
        """Before the weight, in float64."""
        cells = rows[:, self.column].astype(np.float64)
        if self.members is None:
            return np.where(np.isnan(cells), self.fill, cells)
        table = self.table()
        codes = np.where(np.isnan(cells), MISSING, cells.clip(-1, len(table) + MISSING - 1))
        return np.asarray(table[codes.astype(int) - MISSING])

    def table(self) -> np.ndarray:
        """1 or 0 for each code from `MISSING` on. The last stands for all higher codes."""
        members = np.array(self.members or (), int)
        table = np.zeros(members.max(initial=-1) - MISSING + 2)
        table[members - MISSING] = 1
        return table


class Condition(NamedTuple):
    """It holds, and a row goes left, if the sum of the terms is at most the limit.

    >>> Condition((Term(0), Term(1, 2.0, fill=5)), 4).holds(np.array([[2, 1], [2, np.nan]]))
    array([ True, False])
    """

    terms: tuple[Term, ...]
    limit: float
    margin: float = 0.0
    """As much as float32 can add to a sum, so that one that equals the limit always goes left."""

    @classmethod
    def from_json(cls, content: Iterable[Any]) -> "Condition":
        terms, *limits = content
        own = (
            Term(c, w, fill, codes if codes is None else tuple(codes))
            for c, w, fill, codes in terms
        )
        return cls(tuple(own), *limits)

    @property
    def is_threshold(self) -> bool:
        """Whether it compares one number with the limit."""
        first, *others = self.terms
        return not others and first.members is None and first.weight == 1

    @property
    def bound(self) -> float:
        """The largest sum that goes left, given that cells are read as float32."""
        return float(np.float32(self.limit)) if self.is_threshold else self.limit + self.margin

    def sums(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(sum(term.weight * term.values(rows) for term in self.terms))

    def holds(self, rows: np.ndarray) -> np.ndarray:
        sums = self.sums(rows)
        return (sums.astype(np.float32) if self.is_threshold else sums) <= self.bound


Gates: TypeAlias = Mapping[int, Condition]
"""By node number. The children of node i are 2i+1 and 2i+2, and those not listed are leaves."""


def shape_of(gates: Gates) -> TreeShape:
    return TreeShape({2 * node + side for node in gates for side in (1, 2)} - gates.keys())


def leaves_reached(gates: Gates, shape: TreeShape, rows: np.ndarray) -> np.ndarray:
    """Each row's leaf, from 0 at the left."""
    ends, pending = np.zeros(len(rows), int), [(0, np.arange(len(rows)))]
    while pending:
        node, own = pending.pop()
        if node not in gates:
            ends[own] = shape.position[node] - shape.num_gates
        elif len(own):
            left = gates[node].holds(rows[own])
            pending += [(2 * node + 1, own[left]), (2 * node + 2, own[~left])]
    return ends


def subtree(gates: Gates, top: int) -> dict[int, Condition]:
    """The gates from `top` down, numbered as a tree of their own."""
    if top not in gates:
        return {}
    return joined(gates[top], subtree(gates, 2 * top + 1), subtree(gates, 2 * top + 2))


def joined(root: Condition, left: Gates, right: Gates) -> dict[int, Condition]:
    """A tree from its first gate and its two subtrees."""
    sides = enumerate((left, right), 1)
    return {0: root} | {n + (s << level_of(n)): gate for s, own in sides for n, gate in own.items()}

"""A binary tree with one class at each leaf."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from keras_softtree.errors import InputError
from keras_softtree.trees.groups import MOST_LEVELS, Group, numbered, parse
from keras_softtree.trees.shape import TreeShape, level_of

Arrange: TypeAlias = Callable[[list[list[int]]], tuple[Sequence[int], Sequence[float]]]
"""From the classes of each member of a group: an order for the members, and the gaps between
neighbours in that order. The group is split at its widest gap first."""


class Hierarchy:
    """The classes as the leaves of a tree, with the names of any groups.

    Attributes:
        shape: The tree.
        classes: The class at each leaf, from left to right.
        names: The name of each named group, by node number.

    >>> hierarchy = Hierarchy.read(["bag", {"shoes": ["boot", "clog"]}], ["boot", "bag", "clog"])
    >>> hierarchy.pairs, hierarchy.names
    ([1, [0, 2]], {2: 'shoes'})
    """

    def __init__(self, shape: TreeShape, classes: Sequence[int], names: Mapping[int, str]) -> None:
        self.shape, self.classes, self.names = shape, np.array(classes, np.int32), dict(names)

    @classmethod
    def read(
        cls, nested: Any, class_names: Sequence[str] | None = None, count: int | None = None
    ) -> "Hierarchy":
        """From nested lists. Groups of more than two are halved, in the order given."""
        if isinstance(nested, Hierarchy):
            nested, class_names = nested.to_json(), None
        return cls.of_group(numbered(parse(nested), class_names, count))

    @classmethod
    def of_group(cls, group: Group, arrange: Arrange | None = None) -> "Hierarchy":
        """From a group of class numbers. `arrange` splits the groups of more than two."""
        classes, gaps, spans = _in_a_row(group, arrange)
        nodes, pending = {}, [(0, 0, len(classes))]
        for node, start, end in pending:
            nodes[start, end] = node
            if end - start > 1:
                middle = _split(gaps, start, end, 2 ** (MOST_LEVELS - level_of(node) - 1))
                pending += [(2 * node + 1, start, middle), (2 * node + 2, middle, end)]
        if spans.keys() - nodes.keys():
            raise InputError(f"The `hierarchy` needs more than {MOST_LEVELS} levels of gates.")
        shape = TreeShape(nodes[leaf, leaf + 1] for leaf in range(len(classes)))
        return cls(shape, classes, {nodes[span]: name for span, name in spans.items() if name})

    @property
    def pairs(self) -> list[Any]:
        """Nested pairs of class numbers."""
        return list(self._nested(0, {}, None))

    def to_json(self, class_names: Sequence[str] | None = None) -> Any:
        """What `read` takes, with the names of the groups and, if given, of the classes."""
        return self._nested(0, self.names, class_names)

    @cached_property
    def leaf_of(self) -> np.ndarray:
        """The leaf of each class."""
        return np.argsort(self.classes).astype(np.int32)

    def classes_at(self, node: int) -> np.ndarray:
        start, end = self.shape.spans[self.shape.position[node]]
        return self.classes[start:end]

    def node_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        """`(rows, nodes)` in position order, from `(rows, classes)`."""
        totals = np.cumsum(probabilities[:, self.classes], axis=1, dtype=np.float64)
        totals = np.pad(totals, ((0, 0), (1, 0)))
        starts, ends = self.shape.spans.T
        return np.asarray(totals[:, ends] - totals[:, starts])

    def _nested(self, node: int, names: dict[int, str], class_names: Sequence[str] | None) -> Any:
        content: Any
        if 2 * node + 1 in self.shape.position:
            content = [self._nested(2 * node + side, names, class_names) for side in (1, 2)]
        else:
            number = int(self.classes_at(node)[0])
            content = number if class_names is None else class_names[number]
        return {names[node]: content} if node in names else content

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hierarchy) and self.to_json() == other.to_json()

    def __repr__(self) -> str:
        return f"Hierarchy({self.to_json()})"


def _in_a_row(
    root: Group, arrange: Arrange | None
) -> tuple[list[int], np.ndarray, dict[tuple[int, int], str | None]]:
    """The classes from left to right, the rank of the gap before each, and each group's span."""
    classes: list[int] = []
    gaps: list[tuple[int, float]] = [(0, 0.0)]
    spans: dict[tuple[int, int], str | None] = {}

    def place(group: Group, level: int) -> None:
        members, start = group.members, len(classes)
        order: Sequence[int] = range(len(members))
        widths: Sequence[float] = [0.0] * len(members)
        if arrange and len(members) > 2:
            order, widths = arrange([list(Group((each,)).classes()) for each in members])
        for rank, index in enumerate(order):
            if rank:
                gaps.append((-level, widths[rank - 1]))
            if isinstance(members[index], Group):
                place(members[index], level + 1)
            else:
                classes.append(members[index])
        span = (start, len(classes))
        spans[span] = spans.get(span) or group.name

    place(root, 0)
    return classes, np.unique(gaps, axis=0, return_inverse=True)[1].ravel(), spans


def _split(gaps: np.ndarray, start: int, end: int, most_classes: int) -> int:
    """The widest gap that leaves neither side too many classes. Of equal ones, the most central."""
    places = np.arange(max(start + 1, end - most_classes), min(end, start + most_classes + 1))
    widest = places[gaps[places] == gaps[places].max()]
    return int(widest[np.abs(2 * widest - start - end).argmin()])

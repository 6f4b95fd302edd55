"""A hierarchy in words: each gate as a question, and each node as an answer."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from keras_softtree.names import one_line
from keras_softtree.trees.hierarchy import Hierarchy
from keras_softtree.trees.shape import path_to

REST = "the rest"

_LISTED = 4
_LETTERS_IN_A_LIST = 20


class Questions:
    """The words for a hierarchy's nodes, by node number.

    >>> names = ["Sandal", "Boot", "Bag", "Coat", "Shirt", "Dress", "Top"]
    >>> questions = Questions(Hierarchy.read([[0, 1], [2, 3, 4, 5, 6]]), names)
    >>> questions.question(0), questions.question(1), questions.answer(2)
    ('Sandal, Boot, or the rest?', 'Sandal or Boot?', 'the rest')
    """

    def __init__(self, hierarchy: Hierarchy, class_names: Sequence[str]) -> None:
        self.hierarchy, self._class_names = hierarchy, class_names

    def question(self, gate: int) -> str:
        sides = sorted((2 * gate + 1, 2 * gate + 2), key=lambda side: self.answer(side) == REST)
        single = all(len(self._members[side]) == 1 for side in sides)
        return f"{' or ' if single else ', or '}".join(map(self.answer, sides)) + "?"

    def answer(self, node: int) -> str:
        """The side of its gate that a node is."""
        sibling = node + 1 if node % 2 else node - 1
        own, other = (len(self._members[side]) for side in (node, sibling))
        if other <= _LISTED < own:
            return REST
        return self._listed(node, ", ", " and ", _LETTERS_IN_A_LIST if own > 1 else None)

    def title(self, node: int) -> str:
        """A node as an answer that stands alone, as in "Sneaker or Ankle boot"."""
        if node == 0 and node not in self.hierarchy.names:
            return "any class"
        return self._listed(node, " or ", " or ", None)

    def likely_groups(
        self, probabilities: np.ndarray, least: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each row: the position of the smallest group that is that likely, and how likely.

        Inside a named group, only named groups and single classes count.
        """
        chances = self.hierarchy.node_probabilities(probabilities).clip(0, 1)
        chances[:, 0] = 1
        sizes = np.diff(self.hierarchy.shape.spans, axis=1)[:, 0]
        costs = np.where((chances >= least) & self._can_answer, sizes - chances / 2, np.inf)
        places = costs.argmin(axis=1)
        return places, chances[np.arange(len(places)), places]

    @cached_property
    def _can_answer(self) -> np.ndarray:
        shape, named = self.hierarchy.shape, self.hierarchy.names.keys() - {0}
        gates = [gate in named or named.isdisjoint(path_to(gate)) for gate in shape.gate_nodes]
        return np.array(gates + [True] * shape.num_leaves)

    @cached_property
    def _members(self) -> dict[int, list[str]]:
        """The named groups and other classes that make up each node."""
        hierarchy, shape = self.hierarchy, self.hierarchy.shape
        members = {
            node: [hierarchy.names.get(node, self._class_names[number])]
            for node, number in zip(shape.leaf_nodes, hierarchy.classes, strict=True)
        }
        for gate in reversed(shape.gate_nodes):
            name = hierarchy.names.get(gate)
            members[gate] = [name] if name else members[2 * gate + 1] + members[2 * gate + 2]
        return members

    def _listed(self, node: int, before_last: str, before_count: str, letters: int | None) -> str:
        names = members = self._members[node]
        if len(members) > _LISTED:  # Neighbours are alike, so take names from across the group.
            names = [members[len(members) * sixth // 6] for sixth in (1, 3, 5)]
        names = [one_line(name, letters) if letters else name for name in names]
        if len(members) > _LISTED:
            return f"{', '.join(names)}{before_count}{len(members) - 3:,} more"
        return before_last.join(filter(None, [", ".join(names[:-1]), names[-1]]))

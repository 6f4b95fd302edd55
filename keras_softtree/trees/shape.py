"""Which nodes a binary tree has, and the index tables that follow from that."""

import bisect
import itertools
from collections.abc import Iterable
from functools import cache, cached_property

import numpy as np

from keras_softtree.errors import InputError, listing


def level_of(node: int) -> int:
    """The number of gates above a node."""
    return (node + 1).bit_length() - 1


def path_to(node: int) -> list[int]:
    """The nodes from the root to `node`, both included."""
    return [((node + 1) >> up) - 1 for up in range(level_of(node), -1, -1)]


class TreeShape:
    """A binary tree in which every gate has two children.

    The children of node i are 2i+1 (left) and 2i+2, so a pruned tree skips some numbers. A
    node's *position* has no gaps: the gates breadth first, then the leaves from left to right.
    In a complete tree, positions and node numbers are the same.

    >>> shape = TreeShape([3, 4, 2])
    >>> shape.gate_nodes, shape.depth
    ((0, 1), 2)
    """

    def __init__(self, leaf_nodes: Iterable[int]) -> None:
        leaves = [int(node) for node in leaf_nodes]
        gates: set[int] = set()
        parents = set(leaves)
        while parents := {(node - 1) // 2 for node in parents if node > 0} - gates:
            gates |= parents
        children = sorted(2 * gate + side for gate in gates for side in (1, 2))
        if not gates or [0, *children] != sorted([*gates, *leaves]):
            raise InputError(
                f"`leaf_nodes` must be the leaves of a tree in which each gate i has the children "
                f"2i+1 and 2i+2. Received: {listing(leaves)}."
            )
        self.depth = level_of(max(leaves))
        self.gate_nodes = tuple(sorted(gates))
        self.leaf_nodes = tuple(
            sorted(leaves, key=lambda node: (node + 1) << (self.depth - level_of(node)))
        )
        self.nodes = self.gate_nodes + self.leaf_nodes
        self.num_gates = len(gates)
        self.num_leaves = len(leaves)
        self.is_complete = self.num_leaves == 2**self.depth

    @staticmethod
    @cache
    def complete(depth: int) -> "TreeShape":
        return TreeShape(range(2**depth - 1, 2 ** (depth + 1) - 1))

    @cached_property
    def position(self) -> dict[int, int]:
        """The position of each node number."""
        return {node: position for position, node in enumerate(self.nodes)}

    @cached_property
    def children(self) -> np.ndarray:
        """`(nodes, 2)`: the positions of each position's children. A leaf leads to itself."""
        return np.array(
            [
                [self.position.get(2 * node + side, position) for side in (1, 2)]
                for position, node in enumerate(self.nodes)
            ],
            np.int32,
        )

    @cached_property
    def levels(self) -> list[range]:
        """The positions of the gates on each level."""
        firsts = [bisect.bisect_left(self.gate_nodes, 2**up - 1) for up in range(self.depth + 1)]
        return [range(*ends) for ends in itertools.pairwise(firsts)]

    @cached_property
    def spans(self) -> np.ndarray:
        """`(nodes, 2)`: the first leaf under each position, and the one after its last."""
        spans = np.zeros((len(self.nodes), 2), np.int32)
        spans[self.num_gates :] = np.arange(self.num_leaves)[:, None] + [0, 1]
        for level in reversed(self.levels):
            spans[level] = spans[self.children[level], [0, 1]]
        return spans

    @cached_property
    def paths(self) -> np.ndarray:
        """`(leaves, depth + 1)` node numbers from the root. A shorter path repeats its leaf."""
        return np.pad(np.array(self.nodes, np.int32)[self.ancestors.T], ((0, 0), (1, 0)))

    @cached_property
    def ancestors(self) -> np.ndarray:
        """`(depth, leaves)`: the position at each level below the root on the way to each leaf.

        A leaf above the last level stands for itself from there on.
        """
        paths = ([self.position[node] for node in path_to(leaf)[1:]] for leaf in self.leaf_nodes)
        return np.array([path + path[-1:] * (self.depth - len(path)) for path in paths], np.int32).T

    @cached_property
    def turns(self) -> np.ndarray:
        """`(depth, leaves)`: the turn taken at each level on the way to each leaf.

        Left at gate g is g, right is `num_gates + g`, and `2 * num_gates` means no turn.
        """
        turns = np.full((self.depth, self.num_leaves), 2 * self.num_gates, np.int32)
        for leaf, node in enumerate(self.leaf_nodes):
            for level, child in enumerate(path_to(node)[1:]):
                gate, right = divmod(child - 1, 2)
                turns[level, leaf] = self.position[gate] + right * self.num_gates
        return turns

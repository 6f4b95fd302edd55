"""Cutting leaves out of a tree."""

from collections.abc import Iterable

from keras_softtree.trees.shape import TreeShape, path_to


def keep_leaves(shape: TreeShape, leaves: Iterable[int]) -> tuple[TreeShape, list[int]]:
    """Keep two or more leaves. A gate that is left with one child gives that child its place.

    Returns:
        The smaller tree, and the position in `shape` of each of its gates. The leaves keep
        their order.

    >>> smaller, gates = keep_leaves(TreeShape.complete(2), [0, 2, 3])
    >>> smaller.leaf_nodes, gates
    ((1, 5, 6), [0, 2])
    """
    alive = {node for leaf in leaves for node in path_to(shape.leaf_nodes[leaf])}
    old_gates, new_leaves, pending = {}, [], [(0, 0)]
    while pending:
        old, new = pending.pop()
        children = [child for child in (2 * old + 1, 2 * old + 2) if child in alive]
        if not children:
            new_leaves.append(new)
        elif len(children) == 1:
            pending.append((children[0], new))
        else:
            old_gates[new] = old
            pending += zip(children, (2 * new + 1, 2 * new + 2), strict=True)
    smaller = TreeShape(new_leaves)
    return smaller, [shape.position[old_gates[node]] for node in smaller.gate_nodes]

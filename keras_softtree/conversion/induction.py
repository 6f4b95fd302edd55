"""Finding which classes a trained model takes to be alike."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_softtree.conversion.last_layer import as_graph, split_head
from keras_softtree.errors import InputError
from keras_softtree.layers import ClassTree
from keras_softtree.trees.groups import Group
from keras_softtree.trees.hierarchy import Hierarchy

_BATCH_ROWS = 256
# Ward's method holds every distance, so a larger group is first halved along its widest direction.
_MOST_WARD_MEMBERS = 2048


def induce_hierarchy(model: keras.Model, x: Any, y: Any = None) -> list[Any]:
    """Nested pairs of class numbers, in which the classes that a model finds alike are close.

    Each class is described by the mean of what the last layer sees of its rows and, in a dense
    layer, by its weights. Ward's method then merges the classes.

    Args:
        model: A classifier. An epoch or two of training is enough.
        x: Its inputs, or a dataset that yields batches of inputs and labels.
        y: For arrays, the class numbers or one-hot labels.
    """
    first, rows = with_first(batches(x, y))
    return induce(as_graph(model, first), rows).pairs


def with_first(rows: Iterable[tuple[Any, Any]]) -> tuple[Any, Iterator[tuple[Any, Any]]]:
    """The first batch's inputs, and all the batches."""
    rest = iter(rows)
    if (first := next(rest, None)) is None:
        raise InputError("There are no rows.")
    return first[0], itertools.chain([first], rest)


def batches(x: Any, y: Any) -> Iterator[tuple[Any, Any]]:
    """The arguments of `fit`, as batches of inputs and labels."""
    if y is None:
        if hasattr(x, "shape") or isinstance(x, dict | list | tuple):
            raise InputError("Give the labels as `y`, or a dataset of batches that has them.")
        rows = (x[i] for i in range(len(x))) if isinstance(x, keras.utils.PyDataset) else x
        yield from ((batch[0], batch[1]) for batch in rows)
        return
    x, y = keras.tree.map_structure(np.asarray, x), np.asarray(y)
    if {part.shape[:1] for part in keras.tree.flatten(x)} != {y.shape[:1]} or not y.size:
        raise InputError("`x` and `y` must have the same number of rows, and at least one.")
    for start in range(0, len(y), _BATCH_ROWS):
        part = slice(start, start + _BATCH_ROWS)
        yield keras.tree.map_structure(lambda rows, part=part: rows[part], x), y[part]


def induce(
    model: keras.Model, rows: Iterable[tuple[Any, Any]], group: Group | None = None
) -> Hierarchy:
    """Split `group`, or else all classes, down to pairs."""
    body, head = split_head(model)
    count = max(2, model.outputs[0].shape[-1])
    vectors, seen = _class_means(body, rows, count)
    vectors[seen] = _directions(vectors[seen])
    pooled = isinstance(head, ClassTree) and head.gates == "pooled"
    if (pooled or isinstance(head, keras.layers.Dense)) and count > 2:
        vectors += _directions(ops.convert_to_numpy(head.kernel).T.astype(np.float64))
    arrange = partial(_arrange, _directions(vectors))
    return Hierarchy.of_group(group or Group(tuple(range(count))), arrange)


def _class_means(
    body: keras.Model, rows: Iterable[tuple[Any, Any]], count: int
) -> tuple[np.ndarray, np.ndarray]:
    """`(classes, features)`, and which classes have rows."""
    width = body.outputs[0].shape[-1]
    sums, sizes = np.zeros((count, width)), np.zeros(count)
    for inputs, labels in rows:
        features = ops.convert_to_numpy(ops.cast(body(inputs, training=False), "float32"))
        features, labels = features.reshape(-1, width), np.asarray(labels)
        if labels.size == len(features) * count:
            labels = labels.argmax(axis=-1)
        if labels.size != len(features) or not np.isin(labels, np.arange(count)).all():
            raise InputError(
                f"The labels must be class numbers from 0 to {count - 1}, or one-hot rows."
            )
        np.add.at(sums, labels.ravel().astype(int), features)
        np.add.at(sizes, labels.ravel().astype(int), 1)
    if not np.isfinite(sums).all():
        raise InputError("The model's features for these rows are NaN or infinite.")
    return sums / np.maximum(sizes, 1)[:, None], sizes > 0


def _directions(vectors: np.ndarray) -> np.ndarray:
    centred = vectors - vectors.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    return np.asarray(centred / np.where(lengths > 0, lengths, 1))


def _arrange(vectors: np.ndarray, members: list[list[int]]) -> tuple[Sequence[int], list[float]]:
    order, gaps = _ward(np.array([vectors[classes].mean(axis=0) for classes in members]))
    return order.tolist(), gaps


def _ward(points: np.ndarray) -> tuple[np.ndarray, list[float]]:
    """The points in the order of their dendrogram, and the heights at which neighbours merge."""
    from scipy.cluster.hierarchy import linkage

    if len(points) > _MOST_WARD_MEMBERS:
        centred = points - points.mean(axis=0)
        widest = np.linalg.eigh(centred.T @ centred)[1][:, -1]
        halves = np.array_split(np.argsort(centred @ widest, kind="stable"), 2)
        (left, low), (right, high) = (_ward(points[half]) for half in halves)
        return np.r_[halves[0][left], halves[1][right]], [*low, max(low + high) + 1, *high]
    parts: dict[int, tuple[list[int], list[float]]] = {i: ([i], []) for i in range(len(points))}
    for number, (first, second, height, _) in enumerate(linkage(points, "ward"), len(points)):
        (before, low), (after, high) = parts.pop(int(first)), parts.pop(int(second))
        parts[number] = (before + after, [*low, height, *high])
    ((order, gaps),) = parts.values()
    return np.array(order), gaps

"""Making a tree's leaves rise or fall with some of its questions."""

import numpy as np

from keras_softtree.columns import sources
from keras_softtree.data import Schema
from keras_softtree.errors import InputError, listing
from keras_softtree.names import numbers_by_name
from keras_softtree.settings import monotone_signs

_SWEEPS = 3


def column_directions(monotone: tuple[str, ...], schema: Schema) -> np.ndarray:
    """For each input: 1 if the output may only rise with it, -1 if only fall, and else 0."""
    found, signs = list(sources(schema.columns or ())), monotone_signs(monotone)
    names, directions = [first.name for first, _ in found], np.zeros(schema.input_size, int)
    for (name, sign), number in zip(signs.items(), numbers_by_name(signs, names), strict=True):
        if number is None:
            raise InputError(
                f"`monotone` names '{name}', which is not an input. They are: {listing(names)}."
            )
        first, parts = found[number]
        if first.categories is not None or first.is_date:
            kind = "categories" if first.categories is not None else "dates or times"
            raise InputError(f"`monotone` needs a column of numbers, and '{name}' has {kind}.")
        if (directions[parts] == -sign).any():
            raise InputError(f"`monotone` has '{first.name}' both up and down.")
        directions[parts] = sign
    return directions


def made_monotone(values: np.ndarray, sizes: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """`(outputs, leaves)` values near these, which a yes on a level moves only as its sign says.

    >>> made_monotone(np.array([[4.0, 0.0]]), np.array([[1.0, 3.0]]), np.array([1])).round(3)
    array([[1., 1.]])
    """
    shape, levels = (len(values), *[2] * len(signs)), (np.flatnonzero(signs) + 1).tolist()
    falling = tuple(axis for axis in levels if signs[axis - 1] < 0)
    cube, weights = (np.flip(x.reshape(shape), falling) for x in (values, sizes + 1e-9))
    for axis in levels * _SWEEPS:  # Pairs that are out of order get their mean.
        pooled = np.average(cube, axis, weights, keepdims=True)
        cube = np.where(np.diff(cube, axis=axis) < 0, pooled, cube)
    upper = lower = cube  # Pooling only approaches the order. Both envelopes have it exactly.
    for axis in levels:
        upper = np.maximum.accumulate(upper, axis)
        lower = np.flip(np.minimum.accumulate(np.flip(lower, axis), axis), axis)
    return np.flip((upper + lower) / 2, falling).reshape(values.shape)

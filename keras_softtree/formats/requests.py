"""A table's columns as the named inputs of a SavedModel."""

import keyword
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_softtree.columns import Column, cells_of, decode_all, distinct, sources
from keras_softtree.layers.column_codes import ColumnCodes


def input_names(columns: Sequence[Column]) -> list[str]:
    """TensorFlow takes only identifiers. A column whose name is one keeps it.

    >>> input_names([Column(name) for name in ("mass (g)", "class", "1st", "a.b", "a_b")])
    ['mass__g_', 'class_', 'x1st', 'a_b_', 'a_b']
    """

    def identifier(name: str) -> str:
        name = re.sub(r"\W", "_", name, flags=re.ASCII)
        name = name if name[0].isalpha() else f"x{name}"
        return f"{name}_" if keyword.iskeyword(name) or name == "self" else name

    names = sorted((column.name for column in columns), key=lambda name: identifier(name) != name)
    chosen = dict(zip(names, distinct(map(identifier, names)), strict=True))
    return [chosen[column.name] for column in columns]


def specs(columns: Sequence[Column], as_text: bool) -> dict[str, tf.TensorSpec]:
    return {
        name: tf.TensorSpec((None,), "string" if as_text else column.dtype, name)
        for name, column in _inputs(columns).items()
    }


def to_codes(request: dict[str, Any], columns: Sequence[Column]) -> Any:
    """The matrix that the rest of the model takes. Numbers may come as text."""
    return ColumnCodes(columns)([request[name] for name in _inputs(columns)])


def from_codes(codes: np.ndarray, columns: Sequence[Column]) -> dict[str, np.ndarray]:
    """The request that stands for a matrix."""
    inputs = _inputs(columns)
    return dict(
        zip(inputs, map(cells_of, inputs.values(), decode_all(columns, codes)), strict=True)
    )


def _inputs(columns: Sequence[Column]) -> dict[str, Column]:
    firsts = [first for first, _ in sources(columns)]
    return dict(zip(input_names(firsts), firsts, strict=True))

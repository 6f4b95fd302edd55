"""Values as short text."""

import numpy as np

from keras_softtree.columns import Column


def side_of(node: int) -> str:
    return "left" if node % 2 else "right"


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def values_text(values: np.ndarray) -> str:
    return ", ".join(f"{value:.4g}" for value in values[:4]) + (", …" if len(values) > 4 else "")


def cell_text(column: Column, code: float) -> str:
    if np.isnan(code):
        return f"{column.name} is missing"
    value = f"{code:.7g}" if column.categories is None else column.cells(np.array([code]))[0]
    return f"{column.name} = {value}"


def strongest_inputs(values: np.ndarray, count: int = 4) -> str:
    """The largest weights or pushes of a feature vector."""
    flat = values.ravel()
    return ", ".join(f"x[{i}] {flat[i]:+.3g}" for i in np.argsort(-np.abs(flat))[:count])

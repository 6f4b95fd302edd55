"""Checking a conversion against its source, so that a change in that library is a refusal."""

from collections.abc import Callable, Sequence

import numpy as np
from keras import ops

from keras_softtree.errors import InputError
from keras_softtree.layers import ClassicTrees
from keras_softtree.trees.nodes import Nodes

_MOST_ROWS = 600
_FEWEST_ROWS = 24
_MOST_CELLS = 20_000_000
_TOLERANCE = 1e-4
_TINY = np.finfo(np.float32).tiny


def probe_rows(
    layer: ClassicTrees, trees: Sequence[Nodes], specials: Sequence[float]
) -> np.ndarray:
    """Rows that each reach some gate with a value on its threshold, beside it, or a special one."""
    sizes, random = layer.sizes, np.random.default_rng(0)
    per_row = max(sizes["features"], sizes["trees"] * sizes["width"])
    count = max(_FEWEST_ROWS, min(_MOST_ROWS, _MOST_CELLS // per_row))
    rows = np.zeros((count, sizes["features"]), np.float32)
    for number, row in enumerate(rows):
        tree, node, path = trees[int(random.integers(len(trees)))], 0, []
        while tree.left[node] >= 0:
            path.append((node, side := random.integers(2)))
            node = (tree.left, tree.right)[side][node]
        if not path:
            continue
        # Start from an earlier row, so that other trees are sent down many paths too.
        row[:] = rows[random.integers(number + 1)]
        path = path[: random.integers(len(path)) + 1]
        for node, side in path:
            feature, values = tree.feature[node], _around(tree.threshold[node])
            row[feature] = (min, max)[side](values[2 * side], row[feature])
        row[feature] = [*values, *specials][number % (len(values) + len(specials))]
    return rows


def check_against(
    layer: ClassicTrees, rows: np.ndarray, predict: Callable[[np.ndarray], np.ndarray], source: str
) -> None:
    """Refuse a layer that answers otherwise than `predict` does."""
    expected = np.reshape(predict(rows), (len(rows), -1))
    found = ops.convert_to_numpy(layer(rows))
    if found.shape != expected.shape:
        difference = f"it would have {found.shape[1]} outputs, not {expected.shape[1]}"
    else:
        close = np.isclose(found, expected, rtol=0, atol=_TOLERANCE * np.abs(expected).max())
        if close.all():
            return
        difference = f"its answers differ on {(~close.all(axis=1)).sum()} of {len(rows)} probe rows"
    raise InputError(
        f"This {source} cannot be converted: {difference}. It uses an option, or a version of its "
        "library, that is not supported."
    )


def _around(threshold: np.float32) -> np.ndarray:
    """The threshold between its neighbours. None is subnormal, as TensorFlow reads those as 0."""
    largest = np.finfo(np.float32).max / 2**16  # scikit-learn sums the rows to look for infinity.
    middle = np.float32(np.clip(threshold, -largest, largest) if abs(threshold) > _TINY else 0)
    step = max(np.spacing(abs(middle)), _TINY)
    return np.array([middle - step, middle, middle + step], np.float32)

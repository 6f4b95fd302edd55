"""Gradient descent on many soft trees at once, which end hard and sparse.

The trees are so small that a step in NumPy takes less time than a call into Keras.
Arrays are `(gates or leaves, trees, ...)`, breadth first.
"""

from typing import NamedTuple

import numpy as np

from keras_softtree.trainers.rules.rows import Rows

_L1 = 0.003
_THINNING = (0.15, 0.6)
"""From and until which share of the steps the smallest weights are dropped."""


class Schedule(NamedTuple):
    steps: int
    batch_rows: int
    learning_rate: float
    sharpness: tuple[float, float]
    """What a row's distance from a gate's hyperplane is multiplied by, at first and at last."""
    terms: int | None = None
    """How many weights each gate is thinned to. With None, its zeros stay as they are."""


def descend(
    kernel: np.ndarray, x: np.ndarray, rows: Rows, schedule: Schedule, random: np.random.Generator
) -> np.ndarray:
    """Train `(gates, trees, features + 1)` weights, with each gate's bias last.

    The loss is each leaf's own, weighted by the chance of reaching it. A leaf's value is the
    running mean of its rows' targets. The optimizer is Adam, with one step size for each gate.
    """
    kernel, width = kernel.astype(np.float32), x.shape[1]
    slopes, kept = kernel[..., :width], kernel != 0
    kept[..., width] = kept.any(axis=-1)
    centre, spread = rows.targets.mean(axis=0), np.sqrt(rows.targets.var(axis=0).sum()) or 1.0
    x, y = (
        np.c_[own, np.ones(len(x))].astype(np.float32)
        for own in (x, (rows.targets - centre) / spread)
    )
    totals = np.zeros((len(kernel) + 1, kernel.shape[1], y.shape[1]), np.float32)
    mean, square = np.zeros_like(kernel), np.zeros_like(kernel[..., :1])
    size, (first, last) = (schedule.steps, schedule.batch_rows), schedule.sharpness
    for step, batch in enumerate(random.choice(len(x), size, p=rows.weights / rows.weights.sum())):
        done = step / schedule.steps
        sharpness = first * (last / first) ** done
        thinned = (done - _THINNING[0]) / (_THINNING[1] - _THINNING[0]) if schedule.terms else 1
        if schedule.terms and step % 5 == 0 and 0 < thinned < 1.4:
            count = round(width * (schedule.terms / width) ** min(1, thinned))
            np.put_along_axis(kept, (-np.abs(slopes)).argsort()[..., count:], False, axis=-1)
        kernel *= kept
        kernel /= np.sqrt(_dots(slopes, slopes)) + 1e-12

        inputs, targets = x[batch], y[batch]
        reach, right = chances(_product(kernel * sharpness, inputs.T))
        totals *= 0.9
        totals += _product(reach[-1], targets)
        leaves = totals[..., :-1] / (totals[..., -1:] + 0.5)
        # Less a part that is the same for all leaves, a leaf's loss is linear in the targets.
        linear = np.concatenate([-2 * leaves, _dots(leaves, leaves)], axis=-1)
        if rows.error_cost and thinned > 0.75:
            chosen = (leaves + centre / spread).argmax(axis=-1)
            linear[..., :-1] -= rows.error_cost / spread * (chosen[..., None] == range(len(centre)))
            linear[..., -1] -= rows.error_cost / spread**2 * centre[chosen]
        gradient = _product(logit_gradients(reach, right, _product(linear, targets.T)), inputs)
        gradient *= sharpness / len(batch)
        if thinned < 1:
            shares = np.concatenate([level.mean(axis=-1, keepdims=True) for level in reach[:-1]])
            gradient[..., :width] += _L1 * shares * np.sign(slopes)
        gradient *= kept
        gradient[..., :width] -= _dots(gradient[..., :width], slopes) * slopes  # Lengths are fixed.

        mean += 0.1 * (gradient - mean)
        square += 0.05 * (_dots(gradient, gradient) - square)
        rate = schedule.learning_rate * min(1, 2 * (1 - done)) * (1 - 0.95 ** (step + 1)) ** 0.5
        kernel -= mean * (rate / (np.sqrt(square) + 1e-12))
    return np.asarray(kernel * kept)


def chances(logits: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """For each level, the chance of reaching each node. Also each gate's chance of going right."""
    # Chances too near 0 would multiply to subnormal numbers, which are very slow.
    right = 1 / (1 + np.exp(-logits.clip(-9, 9)))
    reach = [np.ones_like(right[:1])]
    while (count := len(reach[-1])) <= len(right):
        below = np.empty((2 * count, *right.shape[1:]), right.dtype)
        np.multiply(reach[-1], right[count - 1 : 2 * count - 1], out=below[1::2])
        np.subtract(reach[-1], below[1::2], out=below[::2])
        reach.append(below)
    return reach, right


def logit_gradients(reach: list[np.ndarray], right: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """Those of the expected loss, given each leaf's loss."""
    gradients = np.empty_like(right)
    for below in reversed(reach[1:]):
        level = slice(len(below) // 2 - 1, len(below) - 1)
        rise = (losses[1::2] - losses[::2]) * right[level]
        np.multiply(rise, below[::2], out=gradients[level])
        losses = losses[::2] + rise
    return gradients


def _product(stack: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return np.asarray(stack.reshape(-1, len(matrix)) @ matrix).reshape(*stack.shape[:2], -1)


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("...i,...i->...", first, second)[..., None])

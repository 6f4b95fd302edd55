"""Inputs, weights and evidence as colour pictures of eight bits."""

import numpy as np

_FOR, _AGAINST = np.array([217, 72, 1]), np.array([33, 102, 172])


def picture(row: np.ndarray, low: float, high: float) -> np.ndarray:
    """An input whose values run from `low` to `high`."""
    scaled = np.atleast_3d(np.clip((row - low) / ((high - low) or 1), 0, 1))
    colour = (
        scaled if scaled.shape[2] == 3 else scaled.mean(axis=2, keepdims=True).repeat(3, axis=2)
    )
    return np.rint(255 * colour).astype(np.uint8)


def heat(values: np.ndarray) -> np.ndarray:
    """Signed values, summed over channels: orange above zero, blue below, white at zero."""
    flat = np.atleast_3d(values).sum(axis=2, keepdims=True)
    strength = np.clip(
        np.abs(flat) / (np.quantile(np.abs(flat), 0.99) or np.abs(flat).max() or 1), 0, 1
    )
    return np.rint(255 + strength * (np.where(flat > 0, _FOR, _AGAINST) - 255)).astype(np.uint8)

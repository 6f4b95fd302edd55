"""Soft and classic heads, side by side on one split."""

from keras_softtree.comparison.comparing import PLOT, Comparison, compare

__all__ = ["PLOT", "Comparison", "compare"]

"""Soft and classic heads, side by side on one split."""

from keras_softtree.comparison.comparing import PLOT, compare
from keras_softtree.comparison.results import Comparison

__all__ = ["PLOT", "Comparison", "compare"]

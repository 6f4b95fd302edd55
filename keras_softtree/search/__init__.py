"""Searching settings with Keras Tuner."""

from keras_softtree.search.hypermodel import SoftTreeHyperModel
from keras_softtree.search.searching import Search, tune

__all__ = ["Search", "SoftTreeHyperModel", "tune"]

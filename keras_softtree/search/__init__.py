"""Searching settings with Keras Tuner."""

from keras_softtree.extras import require_extra

require_extra("tune")

from keras_softtree.search.hypermodel import SoftTreeHyperModel  # noqa: E402
from keras_softtree.search.searching import Search, tune  # noqa: E402

__all__ = ["Search", "SoftTreeHyperModel", "tune"]

"""The run folder."""

from keras_softtree.runs.run import FORMAT_VERSION, Run

__all__ = ["FORMAT_VERSION", "Run"]

"""The run folder."""

from keras_softtree.runs.keras_file import load_keras_file
from keras_softtree.runs.run import FORMAT_VERSION, Run

__all__ = ["FORMAT_VERSION", "Run", "load_keras_file"]

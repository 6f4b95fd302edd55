"""The run folder."""

from keras_softtree.runs.run import FORMAT_VERSION, Run, load_keras_file

__all__ = ["FORMAT_VERSION", "Run", "load_keras_file"]

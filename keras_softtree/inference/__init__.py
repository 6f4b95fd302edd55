"""Evaluating and predicting with a stored model."""

from keras_softtree.inference.commands import evaluate, open_model, predict

__all__ = ["evaluate", "open_model", "predict"]

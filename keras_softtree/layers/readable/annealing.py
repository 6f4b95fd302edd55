"""Lowering the gates' temperature during training."""

from typing import Any

import keras

from keras_softtree.errors import check_integer, check_number
from keras_softtree.layers.finding import soft_trees
from keras_softtree.layers.gated_trees import GatedTrees


class AnnealTemperature(keras.callbacks.Callback):
    """Sharpen the gates of every tree a little after each epoch. Frozen gates are left alone.

    Dividing a gate's logit by a temperature is the same as scaling its weights, so the weights
    are scaled. The model then holds no extra state, and is saved and exported as it was trained.

    Args:
        final: The temperature to reach, as a share of the starting one.
        epochs: The number of equal, geometric steps to take, one an epoch.
        start: The number of epochs to wait first. Early on, training undoes the sharpening.
    """

    def __init__(self, final: float, epochs: int, start: int = 0) -> None:
        super().__init__()
        self.final = check_number("final", final, 0, ends="()")
        self.epochs = check_integer("epochs", epochs, 1)
        self.start = check_integer("start", start, 0)

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        if self.start <= epoch < self.start + self.epochs:
            factor = self.final ** (-1 / self.epochs)
            for tree in soft_trees(self.model):
                gates = tree.gates if isinstance(tree, GatedTrees) else tree
                for weight in gates.trainable_weights:
                    weight.assign(weight * factor)

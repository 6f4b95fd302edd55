"""Training for routing that means something, with plain `compile` and `fit` on any backend."""

from keras_softtree.readable.annealing import AnnealTemperature
from keras_softtree.readable.wrapper import Readable

__all__ = ["AnnealTemperature", "Readable"]

"""The one training function, which searches, comparisons and reproductions also call."""

from keras_softtree.settings import Settings
from keras_softtree.trainers.devices import choose_devices
from keras_softtree.training.train import train

__all__ = ["Settings", "choose_devices", "train"]

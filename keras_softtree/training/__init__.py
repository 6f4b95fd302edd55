"""Settings, recipes, and the one training function that everything calls."""

from keras_softtree.training.devices import choose_devices
from keras_softtree.training.settings import Settings
from keras_softtree.training.train import train

__all__ = ["Settings", "choose_devices", "train"]

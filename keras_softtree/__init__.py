"""Soft decision trees as Keras layers. Importing the package registers them for loading."""

from keras_softtree.errors import InputError
from keras_softtree.layers import ConstantLeaf, DropConnectGate, LinearLeaf, SoftTree, mix_leaves
from keras_softtree.layers.finding import set_routing
from keras_softtree.readable import AnnealTemperature, Readable

__version__ = "0.1.0"

__all__ = [
    "AnnealTemperature",
    "ConstantLeaf",
    "DropConnectGate",
    "InputError",
    "LinearLeaf",
    "Readable",
    "SoftTree",
    "mix_leaves",
    "set_routing",
]

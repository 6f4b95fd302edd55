"""Soft decision trees as Keras layers. Importing the package registers them for loading."""

from keras_softtree import columns  # noqa: F401
from keras_softtree.conversion import from_sklearn, from_xgboost, soften
from keras_softtree.errors import InputError
from keras_softtree.layers import (
    ConstantLeaf,
    DropConnectGate,
    LinearLeaf,
    SoftForest,
    SoftTree,
    mix_leaves,
)
from keras_softtree.layers.finding import set_routing
from keras_softtree.readable import AnnealTemperature, Readable

__version__ = "0.3.0"

__all__ = [
    "AnnealTemperature",
    "ConstantLeaf",
    "DropConnectGate",
    "InputError",
    "LinearLeaf",
    "Readable",
    "SoftForest",
    "SoftTree",
    "from_sklearn",
    "from_xgboost",
    "mix_leaves",
    "set_routing",
    "soften",
]

"""Soft decision trees as Keras layers.

Importing the package does not import Keras, which takes seconds. The layers are registered for
`keras.saving.load_model` as soon as both have been imported, in either order.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from keras_softtree.errors import InputError
from keras_softtree.importing import after_import

if TYPE_CHECKING:
    from keras_softtree.conversion import (
        from_dense,
        from_sklearn,
        from_xgboost,
        induce_hierarchy,
        soften,
    )
    from keras_softtree.layers import (
        AnnealTemperature,
        ClassTree,
        ConstantLeaf,
        DropConnectGate,
        LinearLeaf,
        Readable,
        SoftForest,
        SoftTree,
        TreeLayer,
        mix_leaves,
        set_routing,
    )

__version__ = "0.9.0"

__all__ = [
    "AnnealTemperature",
    "ClassTree",
    "ConstantLeaf",
    "DropConnectGate",
    "InputError",
    "LinearLeaf",
    "Readable",
    "SoftForest",
    "SoftTree",
    "TreeLayer",
    "from_dense",
    "from_sklearn",
    "from_xgboost",
    "induce_hierarchy",
    "mix_leaves",
    "set_routing",
    "soften",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        layers, conversion = (import_module(f"{__name__}.{p}") for p in ("layers", "conversion"))
        return getattr(layers if name in layers.__all__ else conversion, name)
    if name.isidentifier() and find_spec(f"{__name__}.{name}"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


after_import("keras", lambda: import_module(f"{__name__}.layers"))

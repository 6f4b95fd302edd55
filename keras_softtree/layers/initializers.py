"""Initial weights for parts that hold many small matrices in one tensor."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_softtree.layers.tensors import Tensor

GATE_STREAM, LEAF_STREAM = 1, 2


def own_stream(initializer: Any, seed: int | None, stream: int) -> Any:
    """Copy a random initializer so that it draws its own numbers.

    One Keras initializer repeats its values on every call, which would tie the leaves to the
    gates. Its own seed, or else the layer's, still decides the draw.
    """
    config = initializer.get_config() if isinstance(initializer, keras.Initializer) else {}
    if "seed" not in config:
        return initializer
    base = config["seed"] if isinstance(config["seed"], int) else seed
    derived = None if base is None else (base * 3 + stream) % (2**31 - 1)
    return type(initializer).from_config({**config, "seed": derived})


@keras.saving.register_keras_serializable(package="keras_softtree")
class ClassPerLeaf(keras.Initializer):
    """Start constant `(leaves, classes)` logits so that the leaves take the classes in turn.

    Leaves that start near zero grow slowly, so the gates saturate to get the most from them. Two
    classes that share a leaf by then can never be separated. With fewer leaves than classes, only
    mixtures can tell all classes apart, and the leaves start large and random.
    """

    def __init__(self, seed: int | None = None) -> None:
        self.seed = seed
        self._normal = keras.initializers.RandomNormal(stddev=1.0, seed=seed)

    def __call__(self, shape: tuple[int, int], dtype: str | None = None) -> Tensor:
        leaves, classes = shape
        noise = self._normal(shape, dtype)
        if leaves < classes:
            return 3 * noise
        own = np.arange(leaves)[:, None] % classes == np.arange(classes)
        return 0.1 * noise + ops.convert_to_tensor(5.0 * own, noise.dtype)

    def get_config(self) -> dict[str, Any]:
        return {"seed": self.seed}


def scaled(initializer: Any, factors: np.ndarray | None) -> Any:
    """Multiply an initializer's values by factors, if there are any."""

    def initialize(shape: tuple[int, ...], dtype: str | None = None) -> Tensor:
        values = initializer(shape, dtype=dtype)
        return values * ops.convert_to_tensor(np.asarray(factors, np.float32), dtype)

    return initializer if factors is None else initialize


def per_leaf(initializer: Any) -> Callable[..., Tensor]:
    """Fill `(leaves, units, features)` at the scale that one `Dense(units)` would get."""

    def initialize(shape: tuple[int, int, int], dtype: str | None = None) -> Tensor:
        leaves, units, features = shape
        values = initializer((features, leaves * units), dtype=dtype)
        if isinstance(initializer, keras.initializers.VarianceScaling):
            excess_fan = {
                "fan_in": 1,
                "fan_out": leaves,
                "fan_avg": (features + leaves * units) / (features + units),
            }
            values = values * math.sqrt(excess_fan[initializer.mode])
        return ops.reshape(ops.transpose(values), shape)

    return initialize

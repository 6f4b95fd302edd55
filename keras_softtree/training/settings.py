"""Everything that decides what a run trains."""

import os
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import keras

from keras_softtree.errors import InputError, check_choice, check_integer, check_number
from keras_softtree.layers.gate import DROP_MODES
from keras_softtree.layers.memory import DEFAULT_LIMIT_GB
from keras_softtree.trees import MAX_DEPTH

BACKBONES = ("none", "conv", "wrn-28-1", "wrn-28-2")
CLASSIC_HEADS = ("cart", "random-forest", "xgboost")
HEADS = ("tree", "forest", "mlp", *CLASSIC_HEADS)

AUTO: Any = None
"""Left to the recipe, which chooses from the shape of the data."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings of a run. Each is also an option of `softtree train`; see `docs/training.md`.

    >>> Settings(depth=3).head
    'tree'
    """

    task: str = AUTO
    target: str | None = None
    categorical: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    image_size: tuple[int, int] | None = None
    validation_fraction: float = AUTO

    backbone: str | keras.Model = AUTO
    z_dim: int = 100
    head: str = "tree"
    depth: int = AUTO
    leaves: str = AUTO
    hidden_units: int = 32
    num_trees: int = AUTO
    feature_fraction: float = AUTO
    row_fraction: float = AUTO
    min_leaf_rows: int = 1
    stop_purity: float = 1.0
    soften: bool = False

    keep_probability: float = AUTO
    drop_mode: str = "dropconnect"
    l1: float = 0.0
    l2: float = 0.0
    dropout: float = AUTO
    weight_decay: float = AUTO
    label_smoothing: float = AUTO
    shift: int = AUTO
    flip: bool = AUTO

    information_gain: float = AUTO
    path_loss: float = AUTO
    tree_loss: float = AUTO
    leaf_balance: float = 0.0
    temperature: float = AUTO
    final_temperature: float = AUTO
    teacher: str | keras.Model | None = None
    distillation: float = 1.0

    recipe: str = "default"
    epochs: int = AUTO
    patience: int = AUTO
    batch_size: int = AUTO
    learning_rate: float = AUTO
    seed: int = 0
    replicas: int = AUTO
    mixed_precision: bool = False
    memory_limit_gb: float = DEFAULT_LIMIT_GB

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not None or field.default is not None:
                object.__setattr__(self, field.name, _CHECKS[field.name](field.name, value))

    @property
    def regression(self) -> bool:
        return self.task == "regression"

    @property
    def classic(self) -> bool:
        return self.head in CLASSIC_HEADS

    def to_json(self) -> dict[str, Any]:
        def plain(value: Any) -> Any:
            if isinstance(value, keras.Model):
                return f"<Keras model with {value.count_params():,} weights>"
            return list(value) if isinstance(value, tuple) else value

        return {field.name: plain(getattr(self, field.name)) for field in fields(self)}


def _check_size(name: str, value: Any) -> tuple[int, ...]:
    sides = tuple(value) if isinstance(value, tuple | list) else (value, value)
    if len(sides) != 2:
        raise InputError(f"`{name}` must be a side or (height, width). Received: {value!r}.")
    return tuple(check_integer(name, side, 1, 4096) for side in sides)


def _check_model(name: str, value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if isinstance(value, keras.Model) and value.built:
        return value
    raise InputError(
        f"`{name}` must be a path or a built Keras model: start it with keras.Input, or call it "
        f"once. Received: {value!r}."
    )


def _check_backbone(name: str, value: Any) -> Any:
    value = _check_model(name, value)
    if isinstance(value, str) and not value.endswith(".keras"):
        return check_choice(name, value, (*BACKBONES, "or a .keras file"))
    return value


def _check_name(name: str, value: Any) -> str:
    if isinstance(value, str | int):
        return str(value)
    raise InputError(f"`{name}` must name a column. Received: {value!r}.")


def _check_names(name: str, value: Any) -> tuple[str, ...]:
    values = value if isinstance(value, tuple | list) else [value]
    return tuple(_check_name(name, column) for column in values)


def _check_flag(name: str, value: Any) -> bool:
    if value in (True, False):
        return bool(value)
    raise InputError(f"`{name}` must be True or False. Received: {value!r}.")


_share = partial(check_number, low=0, high=1)
_weight = partial(check_number, low=0)
_positive = partial(check_number, low=0, ends="()")
_count = partial(check_integer, low=1)

_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "task": partial(check_choice, choices=("classification", "regression")),
    "image_size": _check_size,
    "backbone": _check_backbone,
    "teacher": _check_model,
    "head": partial(check_choice, choices=HEADS),
    "depth": partial(check_integer, low=1, high=MAX_DEPTH),
    "leaves": partial(check_choice, choices=("linear", "constant")),
    "target": _check_name,
    **dict.fromkeys(("categorical", "ignore"), _check_names),
    **dict.fromkeys(
        ("keep_probability", "feature_fraction", "row_fraction", "stop_purity"),
        partial(check_number, low=0, high=1, ends="(]"),
    ),
    "num_trees": partial(check_integer, low=1, high=100_000),
    "patience": partial(check_integer, low=0),
    "drop_mode": partial(check_choice, choices=DROP_MODES),
    "recipe": partial(check_choice, choices=("default", "paper")),
    "seed": partial(check_integer, low=0, high=2**31 - 1),
    "shift": partial(check_integer, low=0, high=64),
    "replicas": partial(check_integer, low=1, high=256),
    **dict.fromkeys(("z_dim", "hidden_units"), partial(check_integer, low=0, high=65536)),
    **dict.fromkeys(("epochs", "batch_size", "min_leaf_rows"), _count),
    **dict.fromkeys(("validation_fraction", "dropout", "label_smoothing"), _share),
    **dict.fromkeys(("l1", "l2", "weight_decay", "distillation"), _weight),
    **dict.fromkeys(("information_gain", "path_loss", "tree_loss", "leaf_balance"), _weight),
    **dict.fromkeys(
        ("learning_rate", "temperature", "final_temperature", "memory_limit_gb"), _positive
    ),
    **dict.fromkeys(("flip", "soften", "mixed_precision"), _check_flag),
}

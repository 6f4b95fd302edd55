"""The settings of a run. Each is declared once, here, and the command line derives from that."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, Never, TypeVar

from keras_softtree.defaults import DROP_MODES, GATE_KINDS, HUB_PREFIX, MAX_DEPTH
from keras_softtree.errors import InputError, check_choice, check_integer, check_number

BACKBONES = ("none", "fast", "conv", "wrn-28-1", "wrn-28-2")
HIERARCHIES = ("induced", "none")
TABLE_CHOICES = (
    *("target", "categorical", "numeric", "ignore", "missing", "date_order", "decimal"),
    *("test", "group", "time"),
)
"""The settings that say how a table is read."""

_OTHER_BACKBONES = f"{HUB_PREFIX}OWNER/NAME, a preset's folder, a run or a .keras file"
_SIGNS = {"up": 1, "1": 1, "down": -1, "-1": -1}
_MODEL_IN_MEMORY = "<Keras model"
_TABLE_IN_MEMORY = "<DataFrame"
_OFF_IN_OLDER_RECORDS = (
    *("test_fraction", "last_rows", "threshold", "class_weight"),
    *("pretrained", "fine_tune", "cutout", "boosting_rounds"),
)


class Kind(NamedTuple):
    """The values that a setting takes."""

    typed_as: Any
    """Its type on the command line."""
    check: Callable[[str, Any], Any]
    """Returns the value in its normal form, or raises `InputError`."""


class Option(NamedTuple):
    group: str
    kind: Kind
    help: str
    off: Any = None
    """The value that asks for nothing. Every head accepts it, and it is the last default."""
    search: tuple[Any, ...] | None = ()
    """The usual values to search. None if trials that differ in it cannot be compared."""


def _option(*args: Any, **kwargs: Any) -> Any:
    return field(default=None, metadata={"option": Option(*args, **kwargs)})


def _integer(low: int, high: int | None = None) -> Kind:
    return Kind(int, partial(check_integer, low=low, high=high))


def one_of(*choices: str) -> Any:
    """A `Literal` type, from choices that are known only at run time."""
    literal: Any = Literal
    return literal[choices]


def _choice(*choices: str) -> Kind:
    return Kind(one_of(*choices), partial(check_choice, choices=choices))


def _check_flag(name: str, value: Any) -> bool:
    if value in (True, False):
        return bool(value)
    raise InputError(f"`{name}` must be True or False. Received: {value!r}.")


def _check_name(name: str, value: Any) -> str:
    if isinstance(value, str | int):
        return str(value)
    raise InputError(f"`{name}` must be a name. Received: {value!r}.")


def _check_names(name: str, value: Any) -> tuple[str, ...]:
    values = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return tuple(_check_name(name, column) for column in values)


def _check_words(name: str, value: Any) -> tuple[str, ...]:
    values = value if isinstance(value, tuple | list) else [value]
    return _check_names(name, [str(word) if isinstance(word, float) else word for word in values])


def _check_table(name: str, value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if hasattr(value, "iloc"):
        return value
    raise InputError(f"`{name}` must be a table's path or a DataFrame. Received: {value!r}.")


def _check_threshold(name: str, value: Any) -> str | float:
    if value in ("auto", "none"):
        return str(value)
    with suppress(ValueError):
        value = float(value) if isinstance(value, str) else value
    return check_number(name, value, 0, 1, "()")


def monotone_signs(pairs: Iterable[str]) -> dict[str, int]:
    """
    >>> monotone_signs(["rooms=up", "age = Down"])
    {'rooms': 1, 'age': -1}
    """
    signs: dict[str, int] = {}
    for pair in pairs:
        column, _, word = (part.strip() for part in pair.rpartition("="))
        if not column or not (sign := _SIGNS.get(word.lower())):
            raise InputError(f"`monotone` takes COLUMN=up or COLUMN=down. Received: {pair!r}.")
        if signs.setdefault(column, sign) != sign:
            raise InputError(f"`monotone` has '{column}' both up and down.")
    return signs


def _check_monotone(name: str, value: Any) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        value = [f"{column}={direction}" for column, direction in value.items() if direction != 0]
    signs = monotone_signs(_check_names(name, value))
    return tuple(f"{column}={'up' if sign > 0 else 'down'}" for column, sign in signs.items())


def _check_size(name: str, value: Any) -> tuple[int, ...]:
    if isinstance(value, str):
        value = [int(side) if side.isdecimal() else side for side in value.lower().split("x")]
    sides = tuple(value) if isinstance(value, tuple | list) else (value,)
    if len(sides) not in (1, 2):
        raise InputError(f"`{name}` must be a side or (height, width). Received: {value!r}.")
    return tuple(check_integer(name, side, 1, 4096) for side in (sides[0], sides[-1]))


def _check_model(name: str, value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if "keras" in sys.modules and isinstance(value, sys.modules["keras"].Model) and value.built:
        return value
    raise InputError(
        f"`{name}` must be a path or a built Keras model: start it with keras.Input, or call it "
        f"once. Received: {value!r}."
    )


def _check_backbone(name: str, value: Any) -> Any:
    value = _check_model(name, value)
    if not isinstance(value, str) or value.endswith(".keras") or Path(value).is_dir():
        return value
    if re.fullmatch(rf"{HUB_PREFIX}[\w.-]+/[\w.-]+", value):
        return value
    return check_choice(name, value, (*BACKBONES, _OTHER_BACKBONES))


def is_preset(backbone: Any) -> bool:
    """Whether a backbone is one for keras-hub to open: on Hugging Face, or a copy in a folder."""
    if not isinstance(backbone, str) or backbone in BACKBONES:
        return False
    return backbone.startswith(HUB_PREFIX) or Path(backbone, "config.json").is_file()


def _check_hierarchy(name: str, value: Any) -> Any:
    """A file is read at once, so that a run records its content and not its path."""
    from keras_softtree.trees import groups

    if isinstance(value, str) and value in HIERARCHIES:
        return value
    return groups.unparse(groups.parse(value))


_FLAG, _NAME, _NAMES = (
    Kind(bool, _check_flag),
    Kind(str, _check_name),
    Kind(list[str], _check_names),
)
_WEIGHT = Kind(float, partial(check_number, low=0))
_POSITIVE = Kind(float, partial(check_number, low=0, ends="()"))
_BELOW_ONE = Kind(float, partial(check_number, low=0, high=1))
_UP_TO_ONE = Kind(float, partial(check_number, low=0, high=1, ends="(]"))

_DATA, _TABLES, _MODEL, _FORESTS = "Data", "Tables", "Model", "Forests and classic trees"
_TRAINING, _READABILITY, _HARDWARE = "Training", "Readability", "Hardware"

Unset = TypeVar("Unset")


# fmt: off
@dataclass(frozen=True, kw_only=True)
class _Fields(Generic[Unset]):
    task: str | Unset = _option(
        _DATA, _choice("classification", "regression"),
        "Default: classification, or in a table what the target suggests.", search=None)
    image_size: tuple[int, int] | None = _option(
        _DATA, Kind(str, _check_size),
        "Resize pictures to SIDE or HEIGHTxWIDTH. Default: a pretrained backbone's own size, or "
        "their median size up to 96.", search=None)
    validation_fraction: float | Unset = _option(
        _DATA, _BELOW_ONE, "Share held out. Default: 0.1, up to 5,000 rows.", search=None)
    class_weight: str | Unset = _option(
        _DATA, _choice("balanced", "none"), "Balanced makes each class count alike in training.",
        "none", ("none", "balanced"))
    threshold: str | float | Unset = _option(
        _DATA, Kind(str, _check_threshold),
        "Predict the rarer of two classes above this probability. auto chooses it on validation "
        "rows. Default: auto for a table with a rare class, and otherwise none.", "none", None)

    target: str | None = _option(_TABLES, _NAME, "The column to predict.", search=None)
    categorical: tuple[str, ...] | Unset = _option(
        _TABLES, _NAMES, "A column whose numbers are categories. Repeat for more.", (), None)
    numeric: tuple[str, ...] | Unset = _option(
        _TABLES, _NAMES, "A column to take as numbers, whatever it looks like. Repeat for more.",
        (), None)
    ignore: tuple[str, ...] | Unset = _option(
        _TABLES, _NAMES, "A column to leave out. Repeat for more.", (), None)
    missing: tuple[str, ...] | Unset = _option(
        _TABLES, Kind(list[str], _check_words),
        "A word or number that means a missing cell, or COLUMN=TEXT for one column. Repeat for "
        "more.", (), None)
    date_order: str | None = _option(
        _TABLES, _choice("day-first", "month-first"), "For dates such as 01/02/2024.", search=None)
    decimal: str | None = _option(
        _TABLES, _choice(".", ","), "The decimal mark, for numbers such as 1,234.", search=None)
    test: Any = _option(
        _TABLES, Kind(str, _check_table), "A second table to test on.", search=None)
    test_fraction: float | Unset = _option(
        _TABLES, _BELOW_ONE, "Share held out for the test. Default: 0.2, up to 20,000 rows.",
        0.0, None)
    group: tuple[str, ...] | Unset = _option(
        _TABLES, _NAMES,
        "A column such as a patient, whose rows are held out together. Repeat to combine columns.",
        (), None)
    time: str | None = _option(
        _TABLES, _NAME, "A column of dates or numbers. The latest rows are held out.", search=None)
    last_rows: bool | Unset = _option(
        _TABLES, _FLAG,
        "Train once more to score the last rows. Default: if the rows are plainly in order.",
        False, None)

    backbone: Any = _option(
        _MODEL, Kind(str, _check_backbone),
        f"{', '.join(BACKBONES)}, {_OTHER_BACKBONES}. Default: fast for images.", "none")
    pretrained: bool | Unset = _option(
        _MODEL, _FLAG,
        "Freeze your own backbone, and cut off a classifier's last layer. Default: for a "
        "classifier.", False)
    fine_tune: bool | Unset = _option(
        _MODEL, _FLAG, "After the head, train a pretrained backbone too.", False, (False, True))
    z_dim: int | Unset = _option(
        _MODEL, _integer(0, 65536), "Size of the backbone's projection, or 0 for none.",
        0, (50, 100, 200))
    head: str | Unset = _option(
        _MODEL, _NAME,
        "The model after the backbone. Default: forest for a table, and otherwise tree or, for "
        "many classes, class-tree.")
    depth: int | Unset = _option(
        _MODEL, _integer(1, MAX_DEPTH), f"Levels of gates, 1 to {MAX_DEPTH}.", search=(3, 4, 5, 6))
    leaves: str | Unset = _option(
        _MODEL, _choice("linear", "constant"), "What each leaf computes.",
        search=("linear", "constant"))
    gates: str | Unset = _option(
        _MODEL, _choice(*GATE_KINDS), "Pool the classes' logits, or give each gate a hyperplane.",
        search=GATE_KINDS)
    hierarchy: Any = _option(
        _MODEL, Kind(str, _check_hierarchy),
        "Give each class a leaf: induced, none, or a JSON file of nested class names. Default: "
        "induced for a class tree, and for a tree after a backbone unless you give its depth.",
        "none", HIERARCHIES)
    hidden_units: int | Unset = _option(
        _MODEL, _integer(0, 65536), "Size of the hidden layer, or 0 for a plain dense head.")
    max_terms: int | Unset = _option(
        _MODEL, _integer(1, 16), "Most terms in the condition of a rule.", search=(1, 2, 3, 4))

    num_trees: int | Unset = _option(
        _FORESTS, _integer(1, 100_000), "Trees in a forest, or XGBoost's rounds.",
        search=(16, 32, 64, 128))
    feature_fraction: float | Unset = _option(
        _FORESTS, _UP_TO_ONE, "Share of the features for each tree, or each random forest split.",
        search=(0.25, 0.5, 1.0))
    row_fraction: float | Unset = _option(
        _FORESTS, _UP_TO_ONE, "Share of the rows for each tree.", search=(0.5, 0.75, 1.0))
    boosting_rounds: int | Unset = _option(
        _FORESTS, _integer(0, 100_000), "Most hard trees to add to a table's soft forest.",
        0, (300, 600, 1200))
    monotone: Any = _option(
        _FORESTS, Kind(list[str], _check_monotone),
        "COLUMN=up or COLUMN=down: the prediction may only rise, or only fall, with this column. "
        "Repeat for more.", (), None)
    loss: str | None = _option(
        _FORESTS, _choice("squared", "poisson", "quantile"),
        "For regression. poisson is for counts. Default: squared.", search=None)
    quantile: float | Unset = _option(
        _FORESTS, Kind(float, partial(check_number, low=0, high=1, ends="()")),
        "Predict this quantile of the target, such as 0.9. With the quantile loss alone, 0.5.",
        search=None)
    min_leaf_rows: int | Unset = _option(
        _FORESTS, _integer(1), "Fewest training rows in a leaf.", 1, (1, 5, 20))
    stop_purity: float | Unset = _option(
        _FORESTS, _UP_TO_ONE, "End branches at nodes that are this pure.", 1.0)
    soften: bool | Unset = _option(
        _FORESTS, _FLAG, "Grow CART first, and start the soft tree from it.", False)

    keep_probability: float | Unset = _option(
        _TRAINING, _UP_TO_ONE, "Chance that a gate weight is kept.", 1.0, (0.5, 0.75, 1.0))
    drop_mode: str | Unset = _option(
        _TRAINING, _choice(*DROP_MODES), "Mask each gate weight, or each input feature.",
        search=DROP_MODES)
    l1: float | Unset = _option(_TRAINING, _WEIGHT, "L1 penalty on gate weights.", 0.0)
    l2: float | Unset = _option(
        _TRAINING, _WEIGHT, "L2 penalty on gate weights.", 0.0, (0.0, 1e-5, 1e-4, 1e-3))
    dropout: float | Unset = _option(
        _TRAINING, _BELOW_ONE, "Share of features dropped before the projection or head.", 0.0)
    weight_decay: float | Unset = _option(_TRAINING, _WEIGHT, "Applies to all kernels.", 0.0)
    label_smoothing: float | Unset = _option(
        _TRAINING, _BELOW_ONE, "Share of each label spread over all classes.", 0.0)
    shift: int | Unset = _option(
        _TRAINING, _integer(0, 64), "Augment images by shifts of up to this many pixels.", 0)
    flip: bool | Unset = _option(_TRAINING, _FLAG, "Augment images by horizontal flips.", False)
    cutout: int | Unset = _option(
        _TRAINING, _integer(0, 4096), "Augment images by blanking a square with this side.", 0)

    information_gain: float | Unset = _option(
        _READABILITY, _WEIGHT, "Weight of the term that makes leaves pure.", 0.0)
    path_loss: float | Unset = _option(
        _READABILITY, _WEIGHT, "Weight of the term that makes one path enough.", 0.0)
    hierarchy_loss: float | Unset = _option(
        _READABILITY, _WEIGHT, "Weight of the term that teaches the gates the hierarchy.", 0.0)
    tree_loss: float | Unset = _option(_FORESTS, _WEIGHT, "Weight of each tree's own loss.", 0.0)
    leaf_balance: float | Unset = _option(
        _READABILITY, _WEIGHT, "Weight of a penalty on uneven leaf use.", 0.0)
    temperature: float | Unset = _option(_READABILITY, _POSITIVE, "Divides the gates' logits.", 1.0)
    final_temperature: float | Unset = _option(
        _READABILITY, _POSITIVE, "Anneal to this share of it, over the last quarter of the epochs.",
        1.0)
    teacher: Any = _option(
        _READABILITY, Kind(str, _check_model), "A run or .keras file to distil from.", search=None)
    distillation: float | Unset = _option(_READABILITY, _WEIGHT, "Weight of the teacher.", 0.0)

    recipe: str | Unset = _option(
        _TRAINING, _NAME, "Chooses the options that you leave out.", "default", None)
    epochs: int | Unset = _option(_TRAINING, _integer(1), "Passes over the training rows.")
    patience: int | Unset = _option(
        _TRAINING, _integer(0),
        "Keep the best epoch on validation, and stop this many after it. 0 keeps the last.", 0)
    batch_size: int | Unset = _option(_TRAINING, _integer(1), "Rows in a step, over all replicas.")
    learning_rate: float | Unset = _option(
        _TRAINING, _POSITIVE, "The peak of the schedule.", search=(1e-3, 3e-3, 1e-2))
    seed: int | Unset = _option(
        _TRAINING, _integer(0, 2**31 - 1), "Decides the validation split, weights and batches.",
        search=None)
    replicas: int | Unset = _option(
        _HARDWARE, _integer(1, 256), "Devices to train on. Default: every GPU.", 1, None)
    mixed_precision: bool | Unset = _option(
        _HARDWARE, _FLAG, "Compute in float16 on a GPU, and in bfloat16 on a CPU.", False)
    memory_limit_gb: float | Unset = _option(
        _HARDWARE, _POSITIVE, "Refuse a model that needs more memory.")
    # fmt: on

    def __post_init__(self) -> None:
        for name, value in self.given().items():
            object.__setattr__(self, name, OPTIONS[name].kind.check(name, value))

    def given(self) -> dict[str, Any]:
        return {name: value for name in OPTIONS if (value := getattr(self, name)) is not None}

    def to_json(self) -> dict[str, Any]:
        def plain(value: Any) -> Any:
            if hasattr(value, "count_params"):
                return f"{_MODEL_IN_MEMORY} with {value.count_params():,} weights>"
            if hasattr(value, "iloc"):
                return f"{_TABLE_IN_MEMORY} with {len(value):,} rows>"
            return list(value) if isinstance(value, tuple) else value

        return {name: plain(getattr(self, name)) for name in OPTIONS}


OPTIONS: dict[str, Option] = {each.name: each.metadata["option"] for each in fields(_Fields)}


class Settings(_Fields[None]):
    """What you ask of a run. Whatever is None, the recipe chooses from the shape of the data.

    Each field is an option of `softtree train`, whose `--help` describes them. An option that does
    not apply to the head or the data is refused when training starts.

    >>> Settings(depth=3).given()
    {'depth': 3}
    """

    def asks_for(self, name: str) -> bool:
        """Whether an option was given, with a value that has an effect."""
        value = getattr(self, name)
        return hasattr(value, "iloc") or value not in (None, OPTIONS[name].off)

    def without(self, names: Iterable[str]) -> "Settings":
        unset: dict[str, Any] = dict.fromkeys(names)
        return replace(self, **unset)

    def continuing(self, stored: Mapping[str, Any]) -> "Settings":
        """These settings, with a run's or a search's stored ones for those that are left out."""
        if "head" in stored:  # A whole record. If it lacks these, it was made without them.
            stored = {name: OPTIONS[name].off for name in _OFF_IN_OLDER_RECORDS} | dict(stored)
        inherited = {k: v for k, v in stored.items() if k in OPTIONS and getattr(self, k) is None}
        for name in ("backbone", "teacher", "test"):
            if str(inherited.get(name)).startswith((_MODEL_IN_MEMORY, _TABLE_IN_MEMORY)):
                kind = "DataFrame" if name == "test" else "Keras model"
                raise InputError(
                    f"This was started from Python, with a {kind} as its {name}. To resume it, "
                    f"pass that {kind.removeprefix('Keras ')} again."
                )
        return replace(self, **inherited)


class Resolved(_Fields[Never]):
    """What a run trains with, as `run.json` records it.

    Every option that applies has a value, unless a classic head leaves it to its library. The
    others are off or None.
    """

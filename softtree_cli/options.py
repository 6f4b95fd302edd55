"""Arguments that several commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

DATA_HELP = "A TFDS name, an .npz, class folders of images, a CSV or Parquet table, or 'digits'."

Data = Annotated[str, typer.Argument(help=DATA_HELP, metavar="DATA")]
TrainingData = Annotated[str, typer.Argument(help=DATA_HELP, metavar="[DATA]")]
RunFolder = Annotated[Path, typer.Argument(help="A run folder.", metavar="RUN")]
StoredModel = Annotated[
    Path, typer.Argument(help="A run folder, a SavedModel or a .tflite file.", metavar="RUN")
]
Routing = Annotated[
    Literal["soft", "hard"] | None,
    typer.Option(help="Mix all leaves (default), or follow one path."),
]

Head = Literal["tree", "forest", "mlp", "cart", "random-forest", "xgboost"]

# One row for each field of `keras_softtree.training.Settings`, which holds the defaults.
SETTINGS: dict[str, dict[str, tuple[Any, str]]] = {
    "Data": {
        "task": (
            Literal["classification", "regression"],
            "Default: classification, or in a table what the target suggests.",
        ),
        "target": (str, "The column of a table to predict."),
        "categorical": (list[str], "A column whose numbers are categories. Repeat for more."),
        "ignore": (list[str], "A column to leave out. Repeat for more."),
        "image_size": (str, "Resize pictures to SIDE or HEIGHTxWIDTH. Default: their median."),
        "validation_fraction": (float, "Share held out. Default: 0.1, up to 5,000 rows."),
    },
    "Model": {
        "backbone": (str, "none, conv (default for images), wrn-28-1, wrn-28-2 or a .keras file."),
        "z_dim": (int, "Size of the backbone's projection, or 0 for none. Default: 100."),
        "head": (Head, "Default: tree."),
        "depth": (
            int,
            "Levels of gates, 1 to 16. Default: 5, or the library's for classic forests.",
        ),
        "leaves": (Literal["linear", "constant"], "Default: linear, or constant in a forest."),
        "hidden_units": (int, "Of the MLP head, or 0 for a plain dense head. Default: 32."),
    },
    "Forests and classic trees": {
        "num_trees": (int, "Trees in a forest, or rounds of XGBoost."),
        "feature_fraction": (
            float,
            "Share of the features for each tree (random forest: each split).",
        ),
        "row_fraction": (float, "Share of the rows for each tree."),
        "tree_loss": (float, "Weight of each tree's own loss in a soft forest."),
        "min_leaf_rows": (int, "Fewest rows in a leaf of CART or a random forest. Default: 1."),
        "stop_purity": (float, "End their branches at nodes that are this pure. Default: 1."),
        "soften": (bool, "Grow CART first, and start the soft tree from it."),
    },
    "Training (the recipe chooses what you leave out)": {
        "recipe": (Literal["default", "paper"], "Ours, or the paper's as written."),
        "epochs": (int, "Passes over the training rows."),
        "patience": (
            int,
            "Keep the best epoch on validation, and stop this many after it. 0: keep the last.",
        ),
        "batch_size": (int, "Rows in a step, over all replicas."),
        "learning_rate": (float, "The peak of the schedule."),
        "seed": (int, "Decides the validation split, weights, order and masks. Default: 0."),
        "keep_probability": (float, "Chance that a gate weight is kept, in (0, 1]."),
        "drop_mode": (Literal["dropconnect", "dropout"], "Default: dropconnect."),
        "l1": (float, "L1 penalty on gate weights."),
        "l2": (float, "L2 penalty on gate weights."),
        "dropout": (float, "Share of features dropped before z, or before a head on raw inputs."),
        "weight_decay": (float, "On all kernels."),
        "label_smoothing": (float, "Share of each label spread over all classes."),
        "shift": (int, "Augment images by shifts of up to this many pixels."),
        "flip": (bool, "Augment images by horizontal flips."),
    },
    "Readability": {
        "information_gain": (float, "Weight of the term that makes leaves pure."),
        "path_loss": (float, "Weight of the term that makes one path enough."),
        "leaf_balance": (float, "Weight of a penalty on uneven leaf use."),
        "temperature": (float, "Divides the gates' logits."),
        "final_temperature": (
            float,
            "Anneal it to this share, over the last quarter of the epochs.",
        ),
        "teacher": (str, "A run or .keras file to distil from."),
        "distillation": (float, "Weight of the teacher. Default: 1."),
    },
    "Hardware": {
        "replicas": (int, "Devices to train on. Default: every GPU, or one CPU."),
        "mixed_precision": (bool, "Compute in float16 on a GPU, bfloat16 on a CPU."),
        "memory_limit_gb": (float, "Refuse a tree that needs more. Default: 4."),
    },
}


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's `**settings` into one option for each setting. Those not given are None."""
    signature = inspect.signature(command)
    own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, typer.Option(help=text, rich_help_panel=panel)],
        )
        for panel, rows in SETTINGS.items()
        for name, (kind, text) in rows.items()
    ]
    command.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
    return command


def words(values: list[str] | None) -> list[str]:
    """The words of an option that may be repeated, or given a list with commas."""
    return [word.strip() for value in values or [] for word in value.split(",") if word.strip()]


def given(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that the user typed, as `Settings` takes them."""
    typed = {name: value for name, value in settings.items() if value not in (None, [])}
    if "image_size" in typed:
        sides = [int(s) if s.isdecimal() else s for s in typed["image_size"].lower().split("x")]
        typed["image_size"] = sides[0] if len(sides) == 1 else sides
    return typed

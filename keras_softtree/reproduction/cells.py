"""The cells of the paper's tables, and the settings that each stands for."""

import math
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from keras_softtree.errors import InputError, check_integer, listing

SOURCES = {
    "mnist": "mnist",
    "fashion_mnist": "fashion_mnist",
    "cifar10": "cifar10",
    "imagenet32": "imagenet_resized/32x32",
}
"""The TFDS name of each of the paper's data sets."""

_CHOOSABLE = ("dataset", "model", "input", "strength")


@dataclass(frozen=True)
class Cell:
    dataset: str
    model: str
    """SDT-k and SDT-Lk are trees of depth k, and MLP-k has k hidden units."""
    input: str
    regularizer: str
    strength: str
    error: float
    """The paper's, in percent."""
    spread: float | None = None
    top5_error: float | None = None

    @property
    def name(self) -> str:
        """The same for a cell that stands in two tables."""
        parts = (self.dataset, self.model, self.input, self.regularizer, self.strength)
        return "_".join(filter(None, parts)).replace("=", "")

    def settings(self) -> dict[str, Any]:
        """What the paper fixes for this cell. The recipe chooses the rest."""
        return {**self._backbone(), **self._head()}

    def _backbone(self) -> dict[str, Any]:
        if self.input == "raw":
            return {"backbone": "none"}
        if self.input.startswith("WRN"):  # The base model is the WRN with its own classifier.
            return {"backbone": self.input.lower(), "z_dim": 0 if self.model == "Base" else 100}
        backbone = "wrn-28-1" if self.dataset == "cifar10" else "conv"
        return {"backbone": backbone, "z_dim": int(self.input.removeprefix("z="))}

    def _head(self) -> dict[str, Any]:
        kind, _, size = self.model.partition("-")
        if kind != "SDT":
            return {"head": "mlp", "hidden_units": int(size or 0)}
        tree = {"depth": int(size[-1]), "leaves": "linear" if "L" in size else "constant"}
        if self.regularizer == "l2":
            return {**tree, "l2": float(self.strength), "keep_probability": 1.0}
        return {**tree, "drop_mode": self.regularizer, "keep_probability": float(self.strength)}


def table_cells(table: int) -> list[Cell]:
    """Every cell of one of the paper's tables, with its published figures.

    >>> table_cells(2)[-1].settings()["keep_probability"]
    0.75
    """
    text = files(__package__).joinpath("published.toml").read_text(encoding="utf-8")
    content = tomllib.loads(text)[str(check_integer("table", table, 1, 5))]

    def cell(dataset: str, model: str, column: str, figures: Any) -> Cell:
        if "strengths" in content:
            return Cell(dataset, model, "raw", content["regularizer"], column, *figures)
        masks = ("dropconnect", "0.5") if model.startswith("SDT") else ("", "")
        error, top5 = figures if isinstance(figures, list) else (figures, None)
        return Cell(dataset, model, column, *masks, error, top5_error=top5)

    return [
        cell(dataset, model, column, figures)
        for dataset, models in content["errors"].items()
        for model, row in models.items()
        for column, figures in zip(content.get("strengths") or content["inputs"], row, strict=True)
        if isinstance(figures, list) or not math.isnan(figures)
    ]


def choose_cells(cells: list[Cell], words: Iterable[str]) -> list[Cell]:
    """Words of one kind are alternatives, and those of different kinds must all hold."""
    known = {getattr(cell, kind): kind for kind in _CHOOSABLE for cell in cells}
    kinds = {_plain(word): kind for word, kind in known.items() if word}
    wanted: dict[str, set[str]] = {}
    for word in words:
        if _plain(word) not in kinds:
            raise InputError(
                f"This table has no cells for '{word}'. It has: {listing(filter(None, known), 99)}."
            )
        wanted.setdefault(kinds[_plain(word)], set()).add(_plain(word))
    chosen = [c for c in cells if all(_plain(getattr(c, k)) in v for k, v in wanted.items())]
    if not chosen:
        raise InputError("No cell of this table fits all of those words.")
    return chosen


def _plain(word: str) -> str:
    try:
        return repr(float(word))
    except ValueError:
        return word.strip().lower().replace("-", "_")

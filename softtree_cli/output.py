"""Printing that several commands share."""

from typing import Any


def print_cautions(figures: dict[str, Any] | None) -> None:
    """Say so if the figures show a model that is of no use, for all classes or for some."""
    from keras_softtree.scoring import cautions

    for sentence in cautions(figures or {}):
        print(sentence)

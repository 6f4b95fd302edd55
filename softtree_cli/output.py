"""Printing that several commands share."""

from typing import Any


def print_cautions(figures: dict[str, Any] | None) -> None:
    """Say so if the figures are no test, or show a model that is of no use."""
    from keras_softtree.scoring import cautions

    for sentence in cautions(figures) if figures else ():
        print(sentence)


def print_last_rows(metrics: dict[str, Any]) -> None:
    from keras_softtree.scoring import summary

    if figures := metrics.get("last_rows"):
        print(
            f"On the last {figures['rows']:,} rows, when trained without them: {summary(figures)}"
        )
        print("Expect that for later rows or new groups. --time and --group choose such a split.")

import sys
from typing import Annotated

import typer

from softtree_cli import options


def predict(
    run: options.AnyModel,
    data: options.Inputs,
    top: Annotated[int, typer.Option(help="How many classes to print for each input.")] = 1,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a column for each class's probability.")
    ] = False,
    keep: Annotated[
        list[str] | None, typer.Option(help="A column of the table to copy. Repeat for more.")
    ] = None,
    min_probability: options.MinProbability = None,
    routing: options.Routing = None,
    class_names: options.ClassNames = None,
    white: options.White = None,
) -> None:
    """Print the class and its probability for each input, as CSV."""
    from keras_softtree import inference
    from keras_softtree.files import print_csv

    rows = inference.predict(
        run,
        data,
        top=top,
        probabilities=probabilities,
        keep=keep or (),
        min_probability=min_probability,
        routing=routing,
        class_names=options.words(class_names) or None,
        white=white,
    )
    print_csv(rows, sys.stdout)

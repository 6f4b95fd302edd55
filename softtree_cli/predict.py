import sys
from typing import Annotated

import typer

from softtree_cli import options


def predict(
    run: options.AnyModel,
    data: Annotated[
        str, typer.Argument(help="An image, a folder, an .npz or a table.", metavar="INPUT")
    ],
    top: Annotated[int, typer.Option(help="How many classes to print for each input.")] = 1,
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
        routing=routing,
        class_names=options.words(class_names) or None,
        white=white,
    )
    print_csv(rows, sys.stdout)

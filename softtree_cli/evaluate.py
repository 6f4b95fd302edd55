import json
from typing import Annotated

import typer

from softtree_cli import options
from softtree_cli.output import print_cautions


def evaluate(
    run: options.AnyModel,
    data: options.Data,
    all_rows: Annotated[
        bool, typer.Option("--all-rows", help="Score the rows that it was trained on too.")
    ] = False,
    routing: options.Routing = None,
    min_probability: options.MinProbability = None,
    as_json: options.AsJson = False,
    class_names: options.ClassNames = None,
    white: options.White = None,
    target: options.Target = None,
) -> None:
    """Score a model on DATA's test split, or on the rows of DATA that are new to it."""
    from keras_softtree import inference
    from keras_softtree.scoring.wording import class_table, in_words

    figures = inference.evaluate(
        run,
        data,
        all_rows=all_rows,
        routing=routing,
        min_probability=min_probability,
        class_names=options.words(class_names) or None,
        white=white,
        target=target,
    )
    if as_json:
        print(json.dumps(figures, indent=2))
    else:
        for label, value in in_words(figures).items():
            print(f"{label:<34}{value:>12}")
        if lines := class_table(figures):
            print("", *lines, sep="\n")
        print_cautions(figures)

from pathlib import Path
from typing import Annotated

import typer

from softtree_cli import options
from softtree_cli.output import print_cautions


def convert(
    run: Annotated[
        Path, typer.Argument(help="A .keras file or a run that ends in Dense.", metavar="MODEL")
    ],
    data: options.Data,
    out: options.NewRun,
    hierarchy: Annotated[
        str | None, typer.Option(help="A JSON file of nested class names. Default: induced.")
    ] = None,
    class_names: options.ClassNames = None,
    white: options.White = None,
    target: options.Target = None,
) -> None:
    """Turn a trained dense classifier into a run with a class tree, with the same answers."""
    from keras_softtree import converting
    from keras_softtree.scoring import summary

    converted = converting.convert(
        run,
        data,
        out,
        hierarchy=hierarchy,
        class_names=options.words(class_names) or None,
        white=white,
        target=target,
    )
    if figures := converted.metrics.get("test"):
        one_path = f"{figures['one_path_error_percent']:.2f}% along one path"
        print(f"Test {summary(figures)}, and {one_path}, on {figures['rows']:,} rows")
        print_cautions(figures)
    print(f"Saved in {out}")

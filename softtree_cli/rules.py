from typing import Annotated, Literal

import typer

from softtree_cli import options


def rules(
    run: options.KerasModel,
    data: Annotated[
        str | None,
        typer.Argument(help="Rows to count for each rule. Default: those that the run recorded."),
    ] = None,
    format: Annotated[
        Literal["text", "sql", "python"],
        typer.Option(help="Plain text, one SQLite expression, or a Python function."),
    ] = "text",
    class_names: options.ClassNames = None,
    target: options.Target = None,
) -> None:
    """Print the exact rules of a run of --head rules or --head cart."""
    from keras_softtree.explain import export_rules

    names = options.words(class_names) or None
    print(export_rules(run, format, data, class_names=names, target=target))

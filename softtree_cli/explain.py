from pathlib import Path
from typing import Annotated

import typer

from softtree_cli import options


def explain(
    run: options.KerasModel,
    data: options.Data,
    out: Annotated[
        Path | None, typer.Option(help="The .html report to write. Without it, print the tree.")
    ] = None,
    class_names: options.ClassNames = None,
    white: options.White = None,
    target: options.Target = None,
) -> None:
    """Show what each node of the tree does with DATA's test split."""
    from keras_softtree.explain import explain_run

    title = f"{run.resolve().name} on {Path(data).name or data}"
    tree = explain_run(
        run,
        data,
        out,
        title,
        class_names=options.words(class_names) or None,
        white=white,
        target=target,
    )
    print(tree if out is None else f"Report: {out.resolve()}")

from pathlib import Path
from typing import Annotated

import typer

from softtree_cli import options


def explain(
    run: options.RunFolder,
    data: options.Data,
    out: Annotated[
        Path | None, typer.Option(help="The .html report to write. Without it, print the tree.")
    ] = None,
) -> None:
    """Show what each node of the tree does with DATA's test split."""
    from keras_softtree.explain import explain_run

    tree = explain_run(run, data, out, f"{run.resolve().name} on {Path(data).name or data}")
    print(tree if out is None else f"Report: {out.resolve()}")

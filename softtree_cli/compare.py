from pathlib import Path
from typing import Annotated

import typer

from softtree_cli import options


@options.with_settings
def compare(
    data: options.Data,
    out: Annotated[
        Path | None, typer.Option(help="The folder to write. Default: runs/compare-DATA.")
    ] = None,
    heads: Annotated[
        list[str] | None, typer.Option(help="As in forest,xgboost. Default: all that fit DATA.")
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(help="Rank by the mean over this many. Default: 4 for a small table, or 1."),
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Keep the heads that finished.")] = False,
    *,
    settings: options.Settings,
) -> None:
    """Train each head on the same rows, and print error, training time, latency and size."""
    from keras_softtree import comparison

    folder = out or Path("runs", f"compare-{Path(data).name.partition('.')[0]}")
    result = comparison.compare(
        data, folder, settings, heads=options.words(heads) or None, folds=folds, resume=resume
    )
    print(result.markdown)
    if result.cautions:
        print("", *result.cautions, sep="\n")
    print(f"\n{result.verdict}\nPlot: {folder / comparison.PLOT}")

from typing import Annotated

import typer

from softtree_cli import options
from softtree_cli.output import print_cautions


def prune(
    run: options.RunFolder,
    data: options.Data,
    out: options.NewRun,
    tolerance: Annotated[
        float | None,
        typer.Option(help="Points of error, or percent of RMSE, that may be lost. Default: 0.05."),
    ] = None,
) -> None:
    """Remove the branches that DATA's training split hardly uses."""
    from keras_softtree.explain import prune_run
    from keras_softtree.scoring import summary

    pruned = prune_run(run, data, out, **({} if tolerance is None else {"tolerance": tolerance}))
    for when, figures in (("Before", pruned.before), ("After", pruned.after)):
        print(
            f"{when}: {figures['leaves']:,} leaves, depth {figures['depth']}, "
            f"{figures['weights']:,} weights, {summary(figures)} on {figures['rows']:,} rows"
        )
    print_cautions(pruned.after)
    print(f"Saved in {out}")

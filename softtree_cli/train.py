from pathlib import Path
from typing import Annotated, Any

import typer

from softtree_cli import options


@options.with_settings
def train(
    out: Annotated[Path, typer.Option(help="The run folder to write.")],
    data: options.TrainingData = "digits",
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the last checkpoint, with its settings.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an existing run.")
    ] = False,
    tensorboard: Annotated[bool, typer.Option("--tensorboard", help="Write its logs too.")] = False,
    **settings: Any,
) -> None:
    """Train a model, and write it to a run folder."""
    from keras_softtree import training
    from keras_softtree.runs import Run
    from keras_softtree.runs.run import RECORD
    from keras_softtree.scoring import summary

    stored = Run(out).settings if resume and (out / RECORD).exists() else {}
    chosen = training.Settings(**stored | options.given(settings))
    run = training.train(
        data, out, chosen, resume=resume, overwrite=overwrite, tensorboard=tensorboard
    )
    for split in ("validation", "test"):
        if figures := run.metrics.get(split):
            start = run.metrics.get("before_training", {}).get(split)
            source = f", from CART's {summary(start)}" if start else ""
            print(f"{split.capitalize()} {summary(figures)} on {figures['rows']:,} rows{source}")
    print(f"Saved in {out}")

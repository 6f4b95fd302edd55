from pathlib import Path
from typing import Annotated

import typer

from softtree_cli import options
from softtree_cli.output import print_cautions, print_last_rows


@options.with_settings
def train(
    out: Annotated[Path, typer.Option(help="The run folder to write.")],
    data: options.TrainingData = "digits",
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue from the last checkpoint, with its settings.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a run, once the new one has finished.")
    ] = False,
    tensorboard: Annotated[bool, typer.Option("--tensorboard", help="Write its logs too.")] = False,
    *,
    settings: options.Settings,
) -> None:
    """Train a model, and write it to a run folder."""
    from keras_softtree import training
    from keras_softtree.scoring import summary

    run = training.train(
        data, out, settings, resume=resume, overwrite=overwrite, tensorboard=tensorboard
    )
    for split in ("validation", "test"):
        if figures := run.metrics.get(split):
            start = run.metrics.get("before_training", {}).get(split)
            source = f", from CART's {summary(start)}" if start else ""
            print(f"{split.capitalize()} {summary(figures)} on {figures['rows']:,} rows{source}")
    print_last_rows(run.metrics)
    print_cautions(run.metrics.get("test") or run.metrics.get("validation"))
    print(f"Saved in {out}")

from pathlib import Path
from typing import Annotated

import typer

from softtree_cli import options

_ONLY_HELP = "Data sets, models, inputs or strengths to run, as in mnist,SDT-L5,0.5. Default: all."
_DATA_HELP = "NAME=DATA replaces the TFDS copy of mnist, fashion_mnist, cifar10 or imagenet32."


def reproduce(
    table: Annotated[int, typer.Argument(help="1 to 5.", metavar="TABLE")],
    out: Annotated[Path, typer.Option(help="A folder. Finished runs in it are kept.")],
    only: Annotated[list[str] | None, typer.Option(help=_ONLY_HELP)] = None,
    seeds: Annotated[
        list[str] | None, typer.Option(help="As in 1,2,3. Default: as many as the paper had.")
    ] = None,
    data: Annotated[list[str] | None, typer.Option(help=_DATA_HELP)] = None,
    recipe: Annotated[
        options.Recipe, typer.Option(help="Ours, or the paper's as written.")
    ] = "default",
    epochs: Annotated[int | None, typer.Option(help="In place of the recipe's.")] = None,
    mixed_precision: Annotated[
        bool, typer.Option("--mixed-precision", help="As for train.")
    ] = False,
    estimate: Annotated[bool, typer.Option("--estimate", help="Only estimate the time.")] = False,
) -> None:
    """Run a table of the paper, and print our figures beside its own."""
    from keras_softtree import InputError
    from keras_softtree.data.loading import check_exists

    if not all(word.isdecimal() for word in options.words(seeds)):
        raise InputError(f"--seeds takes whole numbers, as in 1,2,3. Received: {seeds}.")
    if not all("=" in pair for pair in data or []):
        raise InputError(f"--data takes NAME=DATA, as in mnist=mnist.npz. Received: {data}.")
    sources = dict(pair.split("=", 1) for pair in data or [])
    for source in sources.values():
        check_exists(source)
    from keras_softtree import reproduction

    result = reproduction.reproduce(
        table,
        out,
        only=options.words(only),
        seeds=[int(word) for word in options.words(seeds)],
        data=sources,
        recipe=recipe,
        epochs=epochs,
        mixed_precision=mixed_precision,
        estimate_only=estimate,
    )
    print(result.markdown)

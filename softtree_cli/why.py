import json
from pathlib import Path
from typing import Annotated

import typer

from softtree_cli import options


def why(
    run: options.KerasModel,
    data: options.Inputs,
    row: Annotated[
        int | None, typer.Option(help="Which input, counted from 0. Default: the first.")
    ] = None,
    as_json: options.AsJson = False,
    out: Annotated[
        Path | None, typer.Option(help="An .html page that also shows what moved each gate.")
    ] = None,
    class_names: options.ClassNames = None,
    white: options.White = None,
) -> None:
    """Explain one answer: the questions on its path, and what each column of a row did."""
    from keras_softtree import explain

    decision = explain.why(
        run,
        data,
        row=row,
        out=out,
        class_names=options.words(class_names) or None,
        white=white,
        evidence=False,
    )
    print(json.dumps(decision.to_json(), indent=2) if as_json else decision)

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from softtree_cli import options
from softtree_cli.output import print_cautions, print_last_rows

_SPACE_HELP = (
    "NAME=A,B,C sets an axis, and NAME alone adds one with its usual values. Repeat for more. "
    "The head's own axes, such as depth, are searched unless their options fix them."
)


@options.with_settings
def tune(
    out: Annotated[Path, typer.Option(help="The search folder to write.")],
    data: options.TrainingData = "digits",
    space: Annotated[list[str] | None, typer.Option(help=_SPACE_HELP, metavar="AXIS")] = None,
    method: Annotated[
        Literal["random", "grid", "hyperband", "bayesian"] | None,
        typer.Option(help="Default: random."),
    ] = None,
    max_trials: Annotated[
        int | None, typer.Option(help="Default: 12, or all of the grid or of Hyperband.")
    ] = None,
    workers: Annotated[int, typer.Option(help="Trials to train at once.")] = 1,
    resume: Annotated[bool, typer.Option("--resume", help="Continue a search.")] = False,
    *,
    settings: options.Settings,
) -> None:
    """Search settings on validation data, and keep the best run."""
    from keras_softtree import search
    from keras_softtree.scoring import summary

    axes = dict(map(_axis, space or []))
    result = search.tune(
        data,
        out,
        settings,
        axes,
        method=method,
        max_trials=max_trials,
        workers=workers,
        resume=resume,
    )
    if result is not None:
        _print_table(result.trials)
        split = "test" if "test" in (metrics := result.best.metrics) else "validation"
        print(f"Best run: {result.best.path}, {split} {summary(metrics[split])}")
        print_last_rows(metrics)
        print_cautions(metrics[split])


def _axis(text: str) -> tuple[str, list[Any] | None]:
    name, _, words = text.partition("=")
    values = [_value(word.strip().lower()) for word in words.split(",") if word.strip()]
    return name.strip().lower().replace("-", "_"), values or None


def _value(word: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(word)
    return {"true": True, "false": False}.get(word, word)


def _print_table(rows: list[dict[str, Any]]) -> None:
    names = [name for name in rows[0] if name != "trial" and any(r[name] is not None for r in rows)]
    lines = [names, *(["" if row[n] is None else str(row[n]) for n in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())

"""Arguments that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from keras_softtree.heads import HEADS, heads_that_take
from keras_softtree.recipes import DEFAULTS, RECIPES
from keras_softtree.settings import OPTIONS, Settings, one_of

DATA_HELP = "A TFDS name, an .npz, class folders of images, a table, or 'digits'."

Data = Annotated[str, typer.Argument(help=DATA_HELP, metavar="DATA")]
TrainingData = Annotated[str, typer.Argument(help=DATA_HELP, metavar="[DATA]")]
Inputs = Annotated[
    str, typer.Argument(help="An image, a folder, an .npz or a table.", metavar="INPUT")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
NewRun = Annotated[Path, typer.Option(help="The new run folder.")]
MinProbability = Annotated[
    float | None,
    typer.Option(help="Answer with the smallest group of classes that is this likely."),
]
RunFolder = Annotated[Path, typer.Argument(help="A run folder.", metavar="RUN")]
KerasModel = Annotated[Path, typer.Argument(help="A run folder or a .keras file.", metavar="RUN")]
AnyModel = Annotated[
    Path, typer.Argument(help="A run folder, a .keras file or an export.", metavar="RUN")
]
Routing = Annotated[
    Literal["soft", "hard"] | None,
    typer.Option(help="Mix all leaves (default), or follow one path."),
]
Recipe: Any = one_of(*RECIPES)

_PLAIN_FILE = "For a plain .keras file"
ClassNames = Annotated[
    list[str] | None,
    typer.Option(help="Its classes in order, as in cat,dog.", rich_help_panel=_PLAIN_FILE),
]
White = Annotated[
    float | None,
    typer.Option(help="The value of a white pixel, 255 or 1.", rich_help_panel=_PLAIN_FILE),
]
Target = Annotated[
    str | None, typer.Option(help="The column that it predicts.", rich_help_panel=_PLAIN_FILE)
]


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command one option for each setting, and pass them to it as `settings`."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        typed = {name: value for name in OPTIONS if (value := arguments.pop(name)) != []}
        command(settings=Settings(**typed), **arguments)

    signature = inspect.signature(command)
    own = [p for p in signature.parameters.values() if p.name != "settings"]
    parameters = [*own, *map(_parameter, OPTIONS)]
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return run


def _parameter(name: str) -> inspect.Parameter:
    option = OPTIONS[name]
    kind = {"head": one_of(*HEADS), "recipe": Recipe}.get(name, option.kind.typed_as)
    default = _fixed_default(name)
    text = option.help if default is None else f"{option.help} Default: {default}."
    if heads := heads_that_take(name):
        text += f" For: {', '.join(heads)}."
    annotation = Annotated[kind | None, typer.Option(help=text, rich_help_panel=option.group)]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _fixed_default(name: str) -> Any:
    """An option's default, if it is the same for all data and heads."""
    rules = [*DEFAULTS, *(rule for head in HEADS.values() for rule in head.defaults)]
    choices = {(rule.holds, rule.values[name]) for rule in rules if name in rule.values}
    holds, value = choices.pop() if len(choices) == 1 else (None, None)
    return None if holds or callable(value) else value


def words(values: list[str] | None) -> list[str]:
    """The words of an option that may be repeated, or given a list with commas."""
    return [word.strip() for value in values or [] for word in value.split(",") if word.strip()]

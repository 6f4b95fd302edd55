"""The list of commands."""

from importlib.metadata import version
from typing import Annotated

import typer

from softtree_cli.compare import compare
from softtree_cli.convert import convert
from softtree_cli.evaluate import evaluate
from softtree_cli.explain import explain
from softtree_cli.export import export
from softtree_cli.predict import predict
from softtree_cli.prune import prune
from softtree_cli.reproduce import reproduce
from softtree_cli.rules import rules
from softtree_cli.startup import library_command
from softtree_cli.train import train
from softtree_cli.tune import tune
from softtree_cli.why import why

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    *(train, evaluate, predict, why, explain, rules),
    *(convert, prune, tune, compare, export, reproduce),
):
    app.command()(library_command(command))


def _print_version(asked: bool) -> None:
    if asked:
        print(version("keras-softtree"))
        raise typer.Exit


@app.callback()
def softtree(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Train, read and ship soft decision trees."""


def main() -> None:
    app(prog_name="softtree")

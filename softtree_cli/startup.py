"""Starting the library quickly and quietly, and turning a user's mistake into one message."""

import inspect
import io
import logging
import os
import re
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from functools import wraps
from pathlib import Path
from typing import Any

import typer

from keras_softtree.errors import InputError
from keras_softtree.importing import after_import
from keras_softtree.settings import OPTIONS


def library_command(command: Callable[..., None]) -> Callable[..., None]:
    parameters = inspect.signature(command).parameters
    flags = [
        name
        for name, parameter in parameters.items()
        if isinstance(parameter.annotation.__metadata__[0], typer.models.OptionInfo)
    ]

    @wraps(command)
    def run(**arguments: Any) -> None:
        _set_environment()
        try:
            with ExitStack() as quiet:
                quiet.enter_context(_native_messages_hidden())
                if "recipe" in arguments:  # In training, a failing device speaks only through them.
                    after_import("keras", quiet.close)
                _check_paths(arguments)
                command(**arguments)
        except BrokenPipeError:
            raise  # Typer ends quietly, as `| head` expects.
        except (InputError, OSError) as error:
            print(f"Error: {with_flags(str(error), flags)}", file=sys.stderr)
            raise typer.Exit(1) from error
        except KeyboardInterrupt as error:
            hint = " Add --resume to continue." if "resume" in arguments else ""
            print(f"Stopped.{hint}", file=sys.stderr)
            raise typer.Exit(130) from error

    return run


def with_flags(message: str, flags: Collection[str]) -> str:
    """Rewrite the Python arguments that a message names as the command's own flags.

    One with a value may also be advice on how to train, whatever the command.

    >>> with_flags("Use `all_rows=True`, `head='tree'`, `depth` or `other=1`.", ["all_rows"])
    'Use --all-rows, --head tree, `depth` or `other=1`.'
    """

    def flag(match: re.Match[str]) -> str:
        name, value = match[1], (match[2] or "True").strip("'\"")
        spelled = f"--{name.replace('_', '-')}" + ("" if value == "True" else f" {value}")
        is_advice = match[2] and name in (*OPTIONS, "resume")
        return spelled if name in flags or is_advice else match[0]

    return re.sub(r"`(\w+)(?:=([^`]+))?`", flag, message)


def _check_paths(arguments: dict[str, Any]) -> None:
    """Refuse a mistyped path before Keras is imported, which takes seconds."""
    from keras_softtree.data.loading import check_exists
    from keras_softtree.opening import find_model

    for name in ("run", "teacher", "backbone"):
        if (model := arguments.get(name)) and (name != "backbone" or model.endswith(".keras")):
            find_model(model)
    if isinstance(arguments.get("data"), str):
        check_exists(arguments["data"])


def _set_environment() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale's encoding may lack users' letters.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("NO_GCE_CHECK", "true")
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3":
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        logging.disable(logging.WARNING)


@contextmanager
def _native_messages_hidden() -> Iterator[None]:
    """Drop what C++ writes to stderr, which no setting stops. `TF_CPP_MIN_LOG_LEVEL=0` keeps it."""
    if os.environ["TF_CPP_MIN_LOG_LEVEL"] != "3" or sys.stderr is not sys.__stderr__:
        yield
        return
    with (
        os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace") as screen,
        Path(os.devnull).open("wb") as sink,
    ):
        os.dup2(sink.fileno(), 2)
        try:
            with redirect_stderr(screen):
                yield
        finally:
            os.dup2(screen.fileno(), 2)

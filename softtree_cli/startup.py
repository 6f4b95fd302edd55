"""Starting the library quietly, and turning a user's mistake into one message."""

import importlib
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr
from functools import wraps
from pathlib import Path
from typing import Any

import typer


def library_command(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**arguments: Any) -> None:
        _import_library()
        from keras_softtree import InputError

        resumes = "resume" in arguments
        trains = resumes or "recipe" in arguments
        try:
            # Training keeps them, since a failing device has no other way to say so.
            with nullcontext() if trains else _native_messages_hidden():
                command(**arguments)
        except BrokenPipeError:
            raise  # Typer ends quietly, as `| head` expects.
        except (InputError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            raise typer.Exit(1) from error
        except KeyboardInterrupt as error:
            hint = " Add --resume to go on." if resumes else ""
            print(f"Stopped.{hint}", file=sys.stderr)
            raise typer.Exit(130) from error

    return run


def _import_library() -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("NO_GCE_CHECK", "true")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3":
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        logging.disable(logging.WARNING)
    with _native_messages_hidden():
        importlib.import_module("keras_softtree")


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

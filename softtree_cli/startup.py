"""Starting the library quietly, and turning a user's mistake into one message."""

import importlib
import logging
import os
import sys
import tempfile
from collections.abc import Callable
from functools import wraps
from typing import Any

import typer


def library_command(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**arguments: Any) -> None:
        _import_quietly()
        from keras_softtree import InputError

        try:
            command(**arguments)
        except BrokenPipeError:
            raise  # Typer ends quietly, as `| head` expects.
        except (InputError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            raise typer.Exit(1) from error
        except KeyboardInterrupt as error:
            hint = " Add --resume to go on." if "resume" in arguments else ""
            print(f"Stopped.{hint}", file=sys.stderr)
            raise typer.Exit(130) from error

    return run


def _import_quietly() -> None:
    """Import TensorFlow. Setting `TF_CPP_MIN_LOG_LEVEL` yourself shows its messages."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("NO_GCE_CHECK", "true")
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "3":
        return
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Its first lines are written from C++ before any setting is read.
    screen = os.dup(2)
    try:
        with tempfile.TemporaryFile() as sink:
            os.dup2(sink.fileno(), 2)
            importlib.import_module("keras_softtree")
    finally:
        os.dup2(screen, 2)
        os.close(screen)
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.ERROR)

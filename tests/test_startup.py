"""What is imported when. `benchmarks/startup.py` has the times."""

import subprocess
import sys

import numpy as np
import pytest

from tests.helpers import ROOT, run

STORED = ROOT / "tests" / "stored"
RUN = STORED / "format2" / "conv"


def imports(*arguments, cwd=None):
    """Run a command. Returns the process, and the modules that it had imported by its end."""
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr)); "
        "from softtree_cli.app import main; main()"
    )
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd)
    modules = set(done.stderr.splitlines()[-1].split())
    assert "typer" in modules
    return done, modules


def test_help_loads_nothing_heavy():
    assert not imports("train", "--help")[1] & {"keras", "tensorflow", "numpy"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["train", "nope.npz", "--out", "r"], "no file or folder"),
        (["train", "photso", "--out", "r"], "not a file, a folder or a TFDS set"),
        (["train", "t.csv", "--target", "z", "--out", "r"], "no target column"),
        (["train", "t.csv", "--target", "y", "--shift", 1, "--out", "r"], "only to images"),
        (["train", "--backbone", "nope.keras", "--out", "r"], "no file or folder"),
        (["train", "--out", RUN], "already holds a run"),
        (["tune", "--depth", 99, "--out", "r"], "--depth must be"),
        (["tune", "--teacher", "nope", "--out", "r"], "no file or folder"),
        (["reproduce", 4, "--data", "mnist=nope.npz", "--out", "r"], "no file or folder"),
        (["compare", "nope.csv"], "no file or folder"),
        (["evaluate", RUN, "nope.npz"], "no file or folder"),
        (["explain", "nope", "digits"], "no file or folder"),
        (["export", ".", "--format", "tflite", "--out", "m"], "is not a run"),
    ],
)
def test_a_mistake_is_refused_without_keras(command, message, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "1,a\n2,b\n" * 9)
    done, modules = imports(*command, cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (1, True)
    assert not modules & {"keras", "tensorflow"}


def test_a_tflite_file_predicts_without_keras(tmp_path):
    np.savez(tmp_path / "x.npz", np.zeros((2, 28, 28), "uint8"))
    done, modules = imports("predict", STORED / "fashion_mnist/model.tflite", tmp_path / "x.npz")
    assert len(done.stdout.splitlines()) == 3
    assert "ai_edge_litert" in modules
    assert not modules & {"keras", "tensorflow", "pandas"}


@pytest.mark.parametrize("first", ["keras_softtree", "keras_softtree.layers.tensors"])
def test_the_layers_are_registered_when_keras_is_imported_later(first):
    script = f"import {first}, keras; print(*keras.saving.get_custom_objects())"
    names = "SoftTree SoftForest ClassicTrees ColumnCodes TableFeatures Readable ClassPerLeaf"
    registered = run(sys.executable, "-c", script).stdout.split()
    assert {f"keras_softtree>{name}" for name in names.split()} <= set(registered)


def test_the_layers_import_only_keras_and_numpy():
    script = (
        "import keras, sys; a = set(sys.modules); import keras_softtree; print(*{*sys.modules} - a)"
    )
    added = run(sys.executable, "-c", script).stdout.split()
    assert "keras_softtree.layers" in added
    assert {name.split(".")[0] for name in added} - sys.stdlib_module_names == {"keras_softtree"}

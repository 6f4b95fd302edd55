import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
SOFTTREE = [sys.executable, "-m", "softtree_cli"]


def array(tensor):
    return np.asarray(keras.ops.convert_to_numpy(tensor))


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def randomise(layer, seed=1, scale=1.0):
    """Give every weight, biases too, a value that matters."""
    for number, weight in enumerate(layer.trainable_weights):
        weight.assign(scale * normal(*weight.shape, seed=seed + number))
    return layer


def stripes(rows=60, side=8, classes=3, seed=0):
    """Noisy images with one bright row, whose position is the class."""
    labels = np.arange(rows) % classes
    images = np.random.default_rng(seed).integers(0, 90, (rows, side, side), dtype=np.uint8)
    images[np.arange(rows), labels * (side // classes)] = 250
    return {"x_train": images, "y_train": labels}


def rows_of(schema, count):
    """A data set with no inputs, which is enough to resolve settings."""
    from keras_softtree.data import Dataset, Split

    class NoInputs(Split):
        def sample(self, count):
            return self.subset(slice(0))

    return Dataset("", schema, NoInputs(None, range(count), np.arange(count) % 2), None, None)


def write_class_folders(root, rows=18, names=("ant", "bee", "cat"), side=8):
    from PIL import Image

    data = stripes(rows, side, len(names))
    for number, (image, label) in enumerate(zip(data["x_train"], data["y_train"], strict=True)):
        (root / names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / names[label] / f"{number:05}.png")
    return root


def softtree(*arguments):
    """Run the command line in this process."""
    from typer.testing import CliRunner

    from softtree_cli.app import app

    return CliRunner().invoke(
        app, [str(argument) for argument in arguments], catch_exceptions=False
    )


def run(*command, **options):
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, timeout=600, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def assert_same_weights(first, second, tolerance=0.0):
    for ours, theirs in zip(first.weights, second.weights, strict=True):
        np.testing.assert_allclose(array(ours), array(theirs), atol=tolerance, rtol=0)


def assert_one_message(result, message):
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.count("\n") == 1
    assert message in result.stderr


def assert_same_figures(found, expected, **tolerance):
    """`found` may have figures that `expected` lacks."""
    for name, value in expected.items():
        assert found[name] == (pytest.approx(value, **tolerance) if type(value) is float else value)

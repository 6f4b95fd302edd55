"""How many times faster one path is than the mixture, with 100 inputs and ten classes."""

import argparse
import itertools
import tempfile
from functools import partial
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from measuring import in_turn, print_table

from keras_softtree import SoftTree, set_routing
from keras_softtree.export import export


def in_tflite(model, rows, folder):
    """A function that runs the model's export on the next row, so that the paths differ."""
    path = export(model, folder / "model.tflite", "tflite", overwrite=True).path
    interpreter = Interpreter(model_content=path.read_bytes())
    interpreter.allocate_tensors()
    index, singles = interpreter.get_input_details()[0]["index"], itertools.cycle(rows[:, None])

    def run():
        interpreter.set_tensor(index, next(singles))
        interpreter.invoke()

    return run


def measure(depth, linear, folder):
    model = keras.Sequential([keras.Input((100,)), SoftTree(depth=depth, linear_leaves=linear)])
    rows = np.random.default_rng(0).normal(size=(256, 100)).astype("float32")
    batch, functions = tf.constant(rows), {}
    for routing in ("soft", "hard"):
        set_routing(model, routing)
        for xla in (False, True):
            traced = tf.function(lambda x: model(x), jit_compile=xla).get_concrete_function(batch)
            functions[routing, xla] = partial(traced, batch)
        functions[routing, "lite"] = in_tflite(model, rows, folder)
    ms = in_turn(functions, rounds=61)
    soft, hard = (min(ms[routing, False], ms[routing, True]) for routing in ("soft", "hard"))
    return {
        "Depth": depth,
        "Leaves": "linear" if linear else "constant",
        "TensorFlow, batch 256": ms["soft", False] / ms["hard", False],
        "The same, each with the better of XLA on and off": soft / hard,
        "TFLite, batch 1": ms["soft", "lite"] / ms["hard", "lite"],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--depths", type=int, nargs="+", default=[2, 5, 8, 10])
    depths = parser.parse_args().depths
    with tempfile.TemporaryDirectory() as scratch:
        print_table([measure(d, linear, Path(scratch)) for linear in (True, False) for d in depths])

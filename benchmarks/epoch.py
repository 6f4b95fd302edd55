"""An epoch of `train` against a bare compiled loop over the same model, with the data in memory.

The bare loop has the same loss and optimizer, and no validation, checkpoints or progress.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import tensorflow as tf
from measuring import print_table

from keras_softtree.data import load_dataset
from keras_softtree.progress import console
from keras_softtree.training import Settings, checkpoint, choose_devices
from keras_softtree.training.train import fit, prepare


def bare_loop(dataset, settings):
    """A function that runs one epoch, with the better of XLA on and off."""
    learner = prepare(dataset, settings, choose_devices(1))
    rows, size = learner.data.train, learner.settings.batch_size
    x, y, count = (
        tf.constant(rows.inputs()),
        tf.constant(rows.targets),
        learner.batches.steps_per_epoch,
    )

    def loop(xla):
        step = tf.function(learner.replica_step, jit_compile=xla, autograph=False)

        @tf.function
        def epoch(order):
            for batch in order:
                learner.finish_step(step(tf.gather(x, batch), tf.gather(y, batch)))

        def seconds(steps=count):
            order = np.resize(np.random.default_rng().permutation(len(rows)), (steps, size))
            began = time.perf_counter()
            epoch(order)
            return time.perf_counter() - began

        seconds(10)
        return seconds

    best = min(map(loop, (False, True)), key=lambda seconds: seconds(10))
    best()
    return best


def measure(dataset, backbone, leaves, epochs):
    settings = Settings(backbone=backbone, leaves=leaves, epochs=epochs + 1)
    bare, save, ratios, ended = bare_loop(dataset, settings), checkpoint.save, [], None

    def save_then_take_turn(*arguments):
        """A checkpoint is the last thing in an epoch. The first epoch also traces."""
        nonlocal ended
        save(*arguments)
        if ended is not None:
            ratios.append((time.perf_counter() - ended) / bare())
        ended = time.perf_counter()

    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(checkpoint, "save", save_then_take_turn),
    ):
        fit(prepare(dataset, settings, choose_devices(1)), checkpoint.Position(), Path(folder))
    return {
        "Backbone": backbone,
        "Leaves": leaves,
        "Times the bare loop": statistics.median(ratios),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    console.quiet = True
    data = load_dataset(parser.parse_args().data)
    cases = [("none", "linear", 7), ("none", "constant", 7), ("conv", "linear", 3)]
    print_table([measure(data, *case) for case in cases])

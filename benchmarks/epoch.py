"""An epoch of `train` against a bare compiled loop over the same model, with the data in memory.

The bare loop has the same loss and optimizer, and no validation, checkpoints or progress.
"""

import argparse
import statistics
import tempfile
import time
from operator import itemgetter
from pathlib import Path
from unittest.mock import patch

import numpy as np
import tensorflow as tf
from measuring import print_table

from keras_softtree.data import load_dataset
from keras_softtree.progress import console
from keras_softtree.trainers import checkpoint
from keras_softtree.training import Settings
from keras_softtree.training.preparing import prepare


def bare_loops(dataset, settings):
    """Functions that time an epoch: the better of XLA on and off, for each step or for the loop."""
    learner = prepare(dataset, settings).learner
    rows, size = learner.job.data.train, learner.settings.batch_size
    x, y = tf.constant(rows.inputs()), tf.constant(rows.targets)
    count = learner.batches.steps_per_epoch

    def loop(xla):
        step = tf.function(learner.replica_step, jit_compile=xla == "step", autograph=False)

        @tf.function(jit_compile=xla == "loop")
        def epoch(x, y, order, steps):
            for number in tf.range(steps):
                learner.finish_step(step(tf.gather(x, order[number]), tf.gather(y, order[number])))

        def seconds(steps=count):
            order = np.resize(np.random.default_rng().permutation(len(rows)), (count, size))
            began = time.perf_counter()
            epoch(x, y, order, tf.constant(steps))
            return time.perf_counter() - began

        seconds(1)
        return seconds, min(seconds(10) for _ in range(3))

    plain = loop(None)
    return {
        f"XLA for the {xla}": min(plain, loop(xla), key=itemgetter(1))[0]
        for xla in ("step", "loop")
    }


def measure(dataset, backbone, leaves, epochs):
    settings = Settings(backbone=backbone, depth=5, leaves=leaves, epochs=epochs + 1, replicas=1)
    loops, save, turns, ended = bare_loops(dataset, settings), checkpoint.save, [], None

    def save_then_take_turn(*arguments):
        """A checkpoint is the last thing in an epoch. The first epoch also traces."""
        nonlocal ended
        save(*arguments)
        if ended is not None:
            ours = time.perf_counter() - ended
            turns.append({None: ours} | {bare: bare() for bare in set(loops.values())})
        ended = time.perf_counter()

    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(checkpoint, "save", save_then_take_turn),
    ):
        prepare(dataset, settings).train(Path(folder))
    return {
        "Backbone": backbone,
        "Leaves": leaves,
        "Epoch, s": statistics.median(turn[None] for turn in turns),
        **{
            f"Times the bare loop, {name}": statistics.median(t[None] / t[bare] for t in turns)
            for name, bare in loops.items()
        },
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    console.quiet = True
    data = load_dataset(parser.parse_args().data)
    cases = [("none", "linear", 27), ("none", "constant", 27), ("conv", "linear", 9)]
    print_table([measure(data, *case) for case in cases])

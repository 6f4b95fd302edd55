"""The default recipe on images: its time against a plain Keras net's, and the share of feeding.

    python benchmarks/images.py DATA

The plain net has the same kind of blocks, with widths w, 3w and 5w, and trains in float32 with
AdamW at batch 128. In colour it has w = 32 and 16 epochs, and in grey w = 24 and 14 epochs.
Steps of the two are timed in turn, and multiplied by the number in a run.
"""

import sys

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from measuring import in_turn

from keras_softtree.training import Settings
from keras_softtree.training.preparing import load_for, prepare

BATCH = 128


def plain_step(shape, classes, width):
    inputs = keras.Input(shape)
    x = layers.ReLU()(layers.Conv2D(8 * shape[2], 2, trainable=False)(inputs))
    for filters in (width, 3 * width, 5 * width):
        for pools in (True, False):
            x = layers.Conv2D(filters, 3, padding="same", use_bias=False)(x)
            x = layers.MaxPooling2D()(x) if pools else x
            x = layers.ReLU()(layers.BatchNormalization(momentum=0.9, scale=False)(x))
    model = keras.Model(inputs, layers.Dense(classes, "softmax")(layers.GlobalMaxPooling2D()(x)))
    model.compile("adamw", "sparse_categorical_crossentropy", jit_compile=False)
    model.make_train_function()
    batch = tf.random.normal((BATCH, *shape)), np.arange(BATCH) % classes
    batches = iter(tf.data.Dataset.from_tensors(batch).repeat())
    return lambda: model.train_function(batches)["loss"].numpy()


def main(data):
    trainer = prepare(load_for(data, Settings()), Settings())
    schema, rows, batches = trainer.job.data.schema, trainer.job.data.train, trainer.learner.batches
    width, epochs = (24, 14) if schema.input_shape[2] == 1 else (32, 16)
    blocks = trainer.learner.take_steps(0)
    steps = next(blocks)[0]
    functions = {
        "plain": plain_step(schema.input_shape, schema.outputs, width),
        "ours": lambda: next(blocks),
        "feeding": lambda: batches.shards(0, 0),
    }
    ms = in_turn(functions, rounds=5, calls=1)
    ours, plain = ms["ours"] / steps * batches.steps, ms["plain"] * epochs * len(rows) / BATCH
    print(f"The steps of a run: {ours / 6e4:.1f} minutes, against {plain / 6e4:.1f}.")
    print(f"That is {ours / plain:.2f} times.")
    print(f"Feeding and augmenting take {100 * ms['feeding'] / ms['ours']:.1f}% of a step's time.")


if __name__ == "__main__":
    main(sys.argv[1])

"""Forward and backward passes of a tree and of its dense baseline, on Keras's current backend."""

import keras
import numpy as np
from measuring import in_turn

from keras_softtree import SoftTree

CLASSES = 10


def tree_model(features, depth, linear):
    tree = SoftTree(depth=depth, linear_leaves=linear, num_classes=CLASSES, memory_limit_gb=16)
    return keras.Sequential([keras.Input((features,)), tree])


def dense_model(features, depth, linear):
    """One hidden unit for each gate, and for each output of a linear leaf."""
    hidden = 2**depth - 1 + linear * CLASSES * 2**depth
    layers = [keras.layers.Dense(hidden, "relu"), keras.layers.Dense(CLASSES, "softmax")]
    return keras.Sequential([keras.Input((features,)), *layers])


def steps(model, batch):
    """Functions that work out the gradients of the weights: in TensorFlow, with XLA and without."""
    x = np.random.default_rng(0).normal(size=(batch, model.input_shape[1])).astype("float32")
    x, y = map(
        keras.ops.convert_to_tensor, (x, np.arange(batch, dtype="int32") % model.output_shape[1])
    )
    loss = keras.losses.SparseCategoricalCrossentropy()
    if keras.backend.backend() == "jax":
        import jax

        def stateless(weights, x):
            return loss(y, model.stateless_call(weights, [], x, training=True)[0])

        gradient, weights = jax.jit(jax.grad(stateless)), [w.value for w in model.weights]
        return {"XLA": lambda: jax.block_until_ready(gradient(weights, x))}

    import tensorflow as tf

    def gradients(x):
        with tf.GradientTape() as tape:
            value = loss(y, model(x, training=True))
        return tape.gradient(value, model.trainable_weights)

    def compiled(xla):
        function = tf.function(gradients, jit_compile=xla, autograph=False).get_concrete_function(x)
        return lambda: function(x)[-1][:1].numpy() if on_gpu else function(x)  # Waits for a GPU.

    on_gpu = bool(tf.config.list_logical_devices("GPU"))
    return {"XLA": compiled(True), "no XLA": compiled(False)}


def plain_dense(features, classes=CLASSES):
    return keras.Sequential([keras.Input((features,)), keras.layers.Dense(classes, "softmax")])


def timed(models, batch=256, **timing):
    """The milliseconds of each model, by way of compiling."""
    functions = {
        (side, way): function
        for side, model in enumerate(models)
        for way, function in steps(model, batch).items()
    }
    times = in_turn(functions, **timing)
    return [{w: ms for (own, w), ms in times.items() if own == i} for i in range(len(models))]


def timed_pair(features, depth, linear, batch=256, **timing):
    """The milliseconds of the tree and of the baseline with as many products."""
    return timed(
        [make(features, depth, linear) for make in (tree_model, dense_model)], batch, **timing
    )

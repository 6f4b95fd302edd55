"""Build a tree from its parts: our gates, and four small networks as its leaves."""

import keras
from sklearn.datasets import make_moons

from keras_softtree import DropConnectGate, mix_leaves


def main(epochs=30):
    inputs = keras.Input((2,))
    experts = [keras.layers.Dense(2)(keras.layers.Dense(4, "tanh")(inputs)) for _ in range(4)]
    logits = mix_leaves(DropConnectGate(3)(inputs), keras.ops.stack(experts, axis=1))
    model = keras.Model(inputs, keras.layers.Softmax()(logits))

    model.compile(keras.optimizers.Adam(0.03), "sparse_categorical_crossentropy", metrics=["acc"])
    model.fit(*make_moons(1000, noise=0.1, random_state=0), epochs=epochs, verbose=0)
    return model.evaluate(*make_moons(1000, noise=0.1, random_state=1), verbose=0)[1]


if __name__ == "__main__":
    print(f"Test accuracy {main():.1%}")

"""A readable tree on top of your own Keras model, trained with plain `compile` and `fit`."""

import argparse
from pathlib import Path

import keras
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from keras_softtree import Readable, SoftTree, induce_hierarchy
from keras_softtree.explain import describe_tree, explain_input, export_text, plot_tree
from keras_softtree.export import export


def main(out, epochs=30):
    images, labels = load_digits(return_X_y=True)
    x, x_test, y, y_test = train_test_split(images, labels, random_state=0)

    model = keras.Sequential([keras.Input((64,)), keras.layers.Rescaling(1 / 16)])
    model.add(keras.layers.Dense(64, "relu"))
    model.add(SoftTree(linear_leaves=True))

    # A short first training shows which classes are alike. The tree then takes that shape.
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    model.fit(x, y, epochs=2, verbose=0)
    readable = Readable(model, hierarchy=induce_hierarchy(model, x, y))
    readable.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    readable.fit(x, y, epochs=epochs, verbose=0)

    tree = describe_tree(model, {"x": x_test, "y": y_test})
    print(export_text(tree))
    print(explain_input(model, x_test[0]))

    out.mkdir(parents=True, exist_ok=True)
    plot_tree(tree).savefig(out / "tree.png")
    model.save(out / "tree.keras")
    export(model, out / "tree.tflite", "tflite", routing="hard", overwrite=True)
    return tree.figures["error_percent"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/quickstart"))
    print(f"Test error {main(parser.parse_args().out):.2f}%")

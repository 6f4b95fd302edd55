"""An autoencoder made of two trees: one takes a digit to two numbers, and the other back."""

from pathlib import Path

import keras
import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from keras_softtree import SoftTree


def main(out=Path("runs/autoencoder"), epochs=150):
    keras.utils.set_random_seed(0)
    x, digit = load_digits(return_X_y=True)
    x = (x / 16).astype("float32")
    train, test = x[:1500], x[1500:]

    encoder = SoftTree(depth=4, units=2, linear_leaves=True)
    decoder = SoftTree(depth=5, units=64)
    model = keras.Sequential([keras.Input((64,)), encoder, decoder])
    model.compile(keras.optimizers.Adam(0.02), "mse")
    model.fit(train, train, batch_size=64, epochs=epochs, verbose=0)

    pca = PCA(2).fit(train)
    rebuilt = {
        "trees": model.predict(test, verbose=0),
        "PCA": pca.inverse_transform(pca.transform(test)),
    }
    errors = {name: float(np.mean((images - test) ** 2)) for name, images in rebuilt.items()}
    print("Squared error on test digits:", {name: round(e, 4) for name, e in errors.items()})

    figure = Figure(figsize=(10, 4), layout="constrained")
    codes, pictures = figure.subplots(1, 2)
    codes.scatter(*keras.ops.convert_to_numpy(encoder(test)).T, c=digit[1500:], cmap="tab10", s=12)
    codes.set_title("The two numbers, coloured by digit")
    rows = [np.hstack(images[:8].reshape(-1, 8, 8)) for images in (test, *rebuilt.values())]
    pictures.imshow(np.vstack(rows), cmap="gray_r", vmin=0, vmax=1)
    pictures.set(title="Digits, then from the trees, then from PCA", xticks=[], yticks=[])
    out.mkdir(parents=True, exist_ok=True)
    figure.savefig(out / "autoencoder.png")
    return errors


if __name__ == "__main__":
    main()

"""Frozen ResNet-18 features of CIFAR-100 at 128 pixels, as an `.npz` for `many_classes.py`.

    python benchmarks/cifar100_features.py FOLDER OUT.npz

FOLDER has `train/` and `test/`, each with one folder for each class. It draws 200
training images of each class, and needs the `hub` extra.
"""

import sys
from pathlib import Path

import keras
import keras_hub
import numpy as np
from PIL import Image

SIDE, TRAINING_IMAGES = 128, 200


def main(folder, out):
    model = keras.Sequential(
        [
            keras.Input((32, 32, 3)),
            keras.layers.Resizing(SIDE, SIDE),
            keras.layers.Normalization(mean=[124, 116, 104], variance=[58**2, 57**2, 57**2]),
            keras_hub.models.Backbone.from_preset("hf://timm/resnet18.a1_in1k"),
            keras.layers.GlobalAveragePooling2D(),
        ]
    )
    names = sorted(path.name for path in Path(folder, "train").iterdir())
    arrays, random = {"class_names": np.array(names)}, np.random.default_rng(0)
    for split, most in (("train", TRAINING_IMAGES), ("test", None)):
        # At random, since a file's name says what kind of its class it shows.
        files = (sorted(Path(folder, split, name).iterdir()) for name in names)
        paths = [random.permutation(own)[:most] for own in files]
        images = np.array([Image.open(path).convert("RGB") for own in paths for path in own])
        arrays[f"x_{split}"] = model.predict(images, batch_size=50, verbose=0)
        arrays[f"y_{split}"] = np.repeat(np.arange(len(names)), [len(own) for own in paths])
    np.savez(out, **arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""A tree on a pretrained ResNet-18 in your own Keras code: first frozen, and then fine-tuned.

    pip install ".[hub]"
    python examples/pretrained.py FOLDER

FOLDER has `train/` and `test/`, each with one folder of images for each class.
`softtree train FOLDER --backbone hf://timm/resnet18.a1_in1k --fine-tune` does this for you.
"""

import sys
from pathlib import Path

import keras

from keras_softtree import Readable, SoftTree


def resnet():
    import keras_hub

    return keras_hub.models.Backbone.from_preset("hf://timm/resnet18.a1_in1k")


def main(folder, backbone=None, side=64, rows=10_000, epochs=(1, 2)):
    keras.utils.set_random_seed(0)
    backbone = resnet() if backbone is None else backbone
    train, test = (
        keras.utils.image_dataset_from_directory(
            Path(folder, part), image_size=(side, side), batch_size=None, seed=0, verbose=False
        )
        for part in ("train", "test")
    )
    classes = len(train.class_names)
    train, test = train.take(rows).cache().shuffle(rows).batch(64), test.batch(256)

    # ImageNet's mean and spread, which the backbone was trained with.
    scaling = keras.layers.Normalization(mean=[124, 116, 104], variance=[58**2, 57**2, 57**2])
    pooling = keras.layers.GlobalAveragePooling2D()
    tree = SoftTree(depth=5, linear_leaves=True, num_classes=classes)
    model = keras.Sequential([keras.Input((side, side, 3)), scaling, backbone, pooling, tree])

    errors = {}
    for stage, count, rate in zip(("frozen", "fine-tuned"), epochs, (3e-3, 1e-3), strict=True):
        backbone.trainable = stage == "fine-tuned"
        # Routing can be trained to mean something once the features can adapt to it.
        trainee = Readable(model) if backbone.trainable else model
        schedule = keras.optimizers.schedules.CosineDecay(rate, count * len(train))
        trainee.compile(
            keras.optimizers.AdamW(schedule),
            "sparse_categorical_crossentropy",
            metrics=["accuracy"],
        )
        trainee.fit(train, epochs=count, shuffle=False, verbose=0)
        errors[stage] = 100 * (1 - trainee.evaluate(test, verbose=0, return_dict=True)["accuracy"])
        print(f"{stage}: {errors[stage]:.2f}% test error")
    return errors


if __name__ == "__main__":
    main(sys.argv[1])

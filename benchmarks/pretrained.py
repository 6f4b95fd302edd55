"""A run and a search on a frozen backbone, each against one pass over the images.

    python benchmarks/pretrained.py FOLDER --out DIR --per-class 200 --image-size 128

FOLDER has `train/` and `test/`, each with one folder for each class. Every time includes reading
the files and opening the backbone.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from measuring import means, print_table
from purity import CIFAR_100_GROUPS, dendrogram_purity

from keras_softtree.search import tune
from keras_softtree.trainers import given_models
from keras_softtree.training import Settings, train
from keras_softtree.training.preparing import load_for


def linked_sample(folder, out, per_class):
    """At random, since a file's name may say what kind of its class it shows."""
    random = np.random.default_rng(0)
    for source in sorted(path for path in (folder / "train").iterdir() if path.is_dir()):
        (target := out / "train" / source.name).mkdir(parents=True)
        for file in random.permutation(sorted(source.iterdir()))[:per_class]:
            (target / file.name).symlink_to(file.resolve())
    (out / "test").symlink_to((folder / "test").resolve())
    return out


def one_pass(folder, settings):
    data = load_for(folder, settings)
    backbone = given_models.pretrained_backbone(settings, data.schema)
    for split in (data.train, data.test):
        for images, _ in split.batches(32):
            backbone.predict_on_batch(images)


def timed(function):
    given_models._pretrained.cache_clear()
    start = time.monotonic()
    return function(), time.monotonic() - start


def main(folder, out, backbone, per_class, image_size, seeds):
    folder = linked_sample(folder, out / "data", per_class)
    settings = Settings(backbone=backbone, image_size=image_size, seed=seeds[0])
    _, reference = timed(lambda: one_pass(folder, settings))
    search, searching = timed(lambda: tune(folder, out / "search", settings))

    def first_run():
        data = load_for(folder, settings)
        return data, train(data, out / "first", settings)

    (data, first), training = timed(first_run)
    print(f"One pass: {reference:.0f} s. Training: {training / reference:.2f} times that.")
    print(f"A search of {len(search.trials)} trials: {searching / reference:.2f} times.")
    print(f"It kept {search.best.metrics['trial']}: {search.best.metrics['test']['error_percent']}")

    rows = []
    for seed in seeds:
        own = replace(settings, seed=seed)
        tree = first if seed == seeds[0] else train(data, out / f"tree{seed}", own)
        dense = train(data, out / f"dense{seed}", replace(own, head="mlp", hidden_units=0))
        errors = (run.metrics["test"]["error_percent"] for run in (tree, dense))
        rows.append({"Seed": seed, **dict(zip(("Error", "Dense head"), errors, strict=True))})
        if data.schema.outputs == 100:
            found = tree.schema.hierarchy
            purity = dendrogram_purity(found.shape, found.leaf_of, np.arange(100), CIFAR_100_GROUPS)
            rows[-1]["Dendrogram purity"] = purity
    print_table([*rows, means(rows)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="A new folder.")
    parser.add_argument("--backbone", default="hf://timm/resnet18.a1_in1k")
    parser.add_argument("--per-class", type=int, default=200)
    parser.add_argument("--image-size", type=int)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    main(**vars(parser.parse_args()))

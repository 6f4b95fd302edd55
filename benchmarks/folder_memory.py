"""Peak memory of one epoch on a folder of 64x64 colour images, and on one ten times larger."""

import tempfile
from pathlib import Path

import numpy as np
from measuring import print_table, softtree
from PIL import Image


def measure(count):
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(count):
            path = Path(scratch, "data", str(number % 4), f"{number}.jpg")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.integers(0, 256, (64, 64, 3), np.uint8)).save(path)
        options = ["--epochs", 1, "--batch-size", 64, "--backbone", "none", "--depth", 2]
        _, memory = softtree(
            "train", Path(scratch, "data"), "--out", Path(scratch, "run"), *options
        )
    return {"Images": count, "Pixels, GB": count * 64 * 64 * 3 / 1e9, "Peak memory, GB": memory}


if __name__ == "__main__":
    print_table([measure(4000), measure(40000)])

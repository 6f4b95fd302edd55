"""The report's size, and its time to open in Chromium, for class trees on 64-pixel noise."""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

import keras
import numpy as np
from measuring import print_table
from playwright.sync_api import sync_playwright

from keras_softtree import from_dense
from keras_softtree.explain import describe_tree, write_report


def write(classes, out):
    """Noise compresses worst, and an untrained model mixes up the most pairs of classes."""
    x = np.random.default_rng(0).integers(0, 256, (20 * classes, 64, 64, 3), dtype=np.uint8)
    y = np.arange(len(x)) % classes
    layers = [keras.layers.Rescaling(1 / 64, -2), keras.layers.AveragePooling2D(4)]
    layers += [keras.layers.Flatten(), keras.layers.Dense(classes, "softmax")]
    model = from_dense(keras.Sequential([keras.Input(x.shape[1:]), *layers]), x, y)
    names = [f"n{number:04} tench, Tinca tinca" for number in range(classes)]
    start = time.monotonic()
    write_report(describe_tree(model, {"x": x, "y": y}, class_names=names), out)
    return time.monotonic() - start


def seconds_to_open(browser, out):
    page = browser.new_page(offline=True)
    start = time.monotonic()
    page.goto(out.as_uri())
    page.screenshot()
    seconds = time.monotonic() - start
    page.close()
    return seconds


def measure(classes, browser, out):
    return {
        "Classes": classes,
        "To write, s": write(classes, out),
        "MB": out.stat().st_size / 1e6,
        "To open, s": statistics.median(seconds_to_open(browser, out) for _ in range(5)),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        print_table([measure(k, chromium, Path(scratch, "report.html")) for k in (100, 1000)])

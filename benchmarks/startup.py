"""The time and memory of short commands, against `python -c "import keras"`, taken in turn."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import SOFTTREE, print_table
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
SHIPPED, PETS = ROOT / "saved_models" / "fashion_mnist", ROOT / "tests" / "stored" / "pets"
ROUNDS = 5

# Each command, and the exit status that it must have.
CASES = {
    "import keras": ([sys.executable, "-c", "import keras"], 0),
    "train, mistyped file": ([*SOFTTREE, "train", "nope.npz", "--out", "run"], 1),
    "train, mistyped folder or TFDS name": ([*SOFTTREE, "train", "photso", "--out", "run"], 1),
    "train, mistyped column": ([*SOFTTREE, "train", "t.csv", "--target", "z", "--out", "run"], 1),
    "train, option of another head": ([*SOFTTREE, "train", "--num-trees", "9", "--out", "run"], 1),
    "evaluate, mistyped run": ([*SOFTTREE, "evaluate", "nope", "digits"], 1),
    "predict, .tflite on an image": ([*SOFTTREE, "predict", SHIPPED / "model.tflite", "a.png"], 0),
    "predict, .tflite on a table": ([*SOFTTREE, "predict", PETS / "cart.tflite", "t.csv"], 0),
}


def measure(command, status, folder):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, **quiet) as process:
        _, ended, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(ended) != status:
        sys.exit(f"{command} did not end with status {status}")
    return time.perf_counter() - start, usage.ru_maxrss / 1000


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Image.new("L", (28, 28)).save(Path(folder, "a.png"))
        Path(folder, "t.csv").write_text("mass (kg),coat,age\n3,fur,2\n")
        rounds = [{k: measure(*case, folder) for k, case in CASES.items()} for _ in range(ROUNDS)]
    seconds = {name: statistics.median(each[name][0] for each in rounds) for name in CASES}
    print_table(
        [
            {
                "Command": name,
                "Seconds": seconds[name],
                "Times import keras": seconds[name] / seconds["import keras"],
                "Peak MB": round(rounds[-1][name][1]),
            }
            for name in CASES
        ]
    )

"""Kill one run twenty times, resume it each time, and compare it with a run left alone."""

import random
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import SOFTTREE, softtree

from keras_softtree.runs import Run

OPTIONS = ["--epochs", "120", "--keep-probability", "0.5", "--shift", "1"]


def kill_once(out, in_checkpoint, chance):
    """Returns whether a half-written checkpoint was left behind."""
    command = [*SOFTTREE, "train", "--out", out, "--resume", *OPTIONS]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Training"))
        time.sleep(chance.uniform(0, 1.5))
        while in_checkpoint and process.poll() is None and not half_written(out):
            pass
        process.kill()
    if process.returncode != -9:
        raise SystemExit("The run ended before it was killed.")
    return half_written(out)


def half_written(out):
    try:
        return any(out.glob(".partial-*/checkpoint.npz"))
    except FileNotFoundError:
        return False


if __name__ == "__main__":
    chance = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        killed, whole = Path(scratch, "killed"), Path(scratch, "whole")
        torn = sum(kill_once(killed, number % 3 == 0, chance) for number in range(20))
        softtree("train", "--out", killed, "--resume")
        softtree("train", "--out", whole, *OPTIONS)
        pairs = zip(*(Run(path).model.get_weights() for path in (killed, whole)), strict=True)
        difference = max(np.abs(ours - theirs).max() for ours, theirs in pairs)
    print(f"20 kills, {torn} during a checkpoint write. Largest weight difference: {difference:g}")
    raise SystemExit(int(difference > 1e-5))

"""What the benchmarks share."""

import os
import random
import statistics
import subprocess
import sys
import time

SOFTTREE = [sys.executable, "-m", "softtree_cli"]


def softtree(*arguments):
    """Run a command. Returns its seconds and its peak memory in GB."""
    start = time.monotonic()
    with subprocess.Popen([*SOFTTREE, *map(str, arguments)], stdout=sys.stderr) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"softtree {' '.join(map(str, arguments))} failed")
    return time.monotonic() - start, usage.ru_maxrss * 1024 / 1e9


def in_turn(functions, rounds=15, calls=20):
    """The median milliseconds of each function, timed in turn so that noise hits all alike."""
    times, order = {name: [] for name in functions}, random.Random(0)
    for _ in range(rounds):
        for name, function in order.sample(list(functions.items()), len(functions)):
            function()  # Traces it, or wakes the threads that it uses.
            start = time.perf_counter()
            for _ in range(calls):
                function()
            times[name].append((time.perf_counter() - start) * 1000 / calls)
    return {name: statistics.median(values) for name, values in times.items()}


def print_table(rows):
    for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print("|", " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells), "|")


def means(rows):
    """A last row for a table that has one for each seed."""
    return {name: statistics.fmean(row[name] for row in rows) for name in rows[0]} | {
        "Seed": "Mean"
    }

"""How a tree's time and memory for a step grow with its depth and batch, on 100 inputs.

Memory is the rise in a new process's peak over its first steps with XLA, compiling included.
"""

import multiprocessing
import resource

from measuring import print_table
from stepping import steps, timed_pair, tree_model

CASES = [*((depth, 256) for depth in (5, 8, 10, 12, 14)), (8, 32), (8, 2048), (8, 8192)]


def megabytes(depth, linear, batch):
    steps(tree_model(100, 1, linear), 8)["XLA"]()  # Starts the compiler.
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    step = steps(tree_model(100, depth, linear), batch)["XLA"]
    for _ in range(3):
        step()
    return round((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1000)


def measure(depth, batch, memory):
    row = {"Depth": depth, "Batch": batch}
    for name, linear in (("Constant", False), ("Linear", True)):
        calls = max(1, 2**18 // (2**depth * batch) * 4)
        tree, dense = timed_pair(100, depth, linear, batch, rounds=5, calls=calls)
        row[f"{name}, ms"] = min(tree.values())
        row[f"{name}, times the baseline"] = min(tree.values()) / min(dense.values())
        row[f"{name}, MB"] = memory[depth, linear, batch]
    return row


if __name__ == "__main__":
    # A child starts with its parent's peak, so these come before any work here.
    jobs = [(depth, linear, batch) for depth, batch in CASES for linear in (False, True)]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        memory = dict(zip(jobs, pool.starmap(megabytes, jobs, chunksize=1), strict=True))
    print_table([measure(*case, memory) for case in CASES])

"""Train over several seeds, prune, and print the test figures. Other options go to `train`."""

import argparse
import json
from pathlib import Path

from measuring import means, print_table, softtree


def measure(data, out, seed, options):
    run, pruned, cost = out / f"seed{seed}", out / f"pruned{seed}", out / f"cost{seed}.json"
    if not cost.exists():
        arguments = ["train", data, "--out", run, "--overwrite", "--seed", seed, *options]
        cost.write_text(json.dumps(softtree(*arguments)))
    if not pruned.exists():
        softtree("prune", run, data, "--out", pruned)
    before, after = (json.loads((p / "metrics.json").read_text())["test"] for p in (run, pruned))
    seconds, memory = json.loads(cost.read_text())
    return {
        "Seed": seed,
        "Error": before["error_percent"],
        "Lost on one path": before["one_path_error_percent"] - before["error_percent"],
        "Purity": before["purity_percent"],
        "Leaves after pruning": after["leaves"],
        "Lost by pruning": after["error_percent"] - before["error_percent"],
        "Minutes": seconds / 60,
        "GB": memory,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    asked, options = parser.parse_known_args()
    rows = [measure(asked.data, asked.out, seed, options) for seed in asked.seeds]
    print_table([*rows, means(rows)])

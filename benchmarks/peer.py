"""SoftTree against neural-trees: forward and backward at batch 256, 100 inputs, constant leaves.

Give the Python of an environment that has neural-trees. It runs this file too, and the two take
turns. The peer's own penalty, which its `fit` also computes, is left out.
"""

import subprocess
import sys

DEPTHS = (5, 10)
CALLS = 20


def serve():
    """In the peer's environment: for each depth read, take some steps and answer."""
    import torch
    from neural_trees.decision_trees.soft_decision_tree import _SoftTreeModule

    trees = {depth: _SoftTreeModule(100, 10, depth, penalty_coef=0) for depth in DEPTHS}
    x, y = torch.randn(256, 100), torch.arange(256) % 10
    for line in sys.stdin:
        tree = trees[int(line)]
        for _ in range(CALLS):
            tree.zero_grad()
            torch.nn.functional.nll_loss(tree.log_forward(x), y).backward()
        print(flush=True)


def measure(peer, depth):
    from measuring import in_turn
    from stepping import steps, tree_model

    def theirs():
        print(depth, file=peer.stdin, flush=True)
        if not peer.stdout.readline():
            sys.exit("The peer has stopped.")

    ours = {
        way: lambda step=step: [step() for _ in range(CALLS)]
        for way, step in steps(tree_model(100, depth, False), 256).items()
    }
    times = in_turn({"peer": theirs, **ours}, calls=1)
    best = min(times[way] for way in ours)
    return {
        "Depth": depth,
        "Ours, ms": best / CALLS,
        "neural-trees, ms": times["peer"] / CALLS,
        "Times as fast": times["peer"] / best,
    }


if __name__ == "__main__":
    if sys.argv[1:] == ["--serve"]:
        serve()
    elif len(sys.argv) == 2:
        from measuring import print_table

        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.argv[1], __file__, "--serve"], **pipes) as process:
            print_table([measure(process, depth) for depth in DEPTHS])
    else:
        sys.exit(__doc__)

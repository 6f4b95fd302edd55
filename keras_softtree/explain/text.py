"""A tree in words."""

from collections.abc import Iterator
from typing import Any

from keras_softtree.explain.description import TreeDescription
from keras_softtree.explain.words import percent, side_of, values_text
from keras_softtree.names import one_line
from keras_softtree.scoring import ranked_by
from keras_softtree.scoring.wording import RANKED_LABELS
from keras_softtree.trees.shape import level_of


def export_text(tree: TreeDescription, *, max_depth: int | None = None) -> str:
    """The nodes that rows reach, one a line, indented by level."""

    def lines(node: int, stem: str, branch: str, side: str) -> Iterator[str]:
        parts = [
            f"{percent(tree.nodes[node].share)} of rows",
            contents(tree, node),
            purity(tree, node),
        ]
        heading = f" ({one_line(tree.heading(node), 200)})" if tree.source.questions else ""
        yield f"{stem}{branch}{side}{tree.title(node)}{heading}: {'; '.join(parts)}"
        children = tree.children(node) if max_depth is None or level_of(node) < max_depth else []
        below = stem + {"": "", "├─ ": "│  ", "└─ ": "   "}[branch]
        if children and node in tree.rules:
            yield f"{below}│  {one_line(str(tree.rules[node]), 500)}"
        for child in children:
            yield from lines(
                child, below, "└─ " if child == children[-1] else "├─ ", f"{side_of(child)}, "
            )

    importance = importance_text(tree.importance, tree.figures)
    return "\n".join([*lines(0, "", "", ""), *(["", importance] if tree.importance else [])])


def importance_text(importance: dict[str, float], figures: dict[str, Any]) -> str:
    names = [one_line(name) for name in importance]
    width = max(map(len, names), default=0)
    rises = (f"  {n:<{width}}  {v:+.4g}" for n, v in zip(names, importance.values(), strict=True))
    return "\n".join([f"{importance_title(figures)}:", *rises])


def importance_title(figures: dict[str, Any]) -> str:
    unit = RANKED_LABELS[ranked_by(figures)].removesuffix(", %")
    return f"The rise in {'points of ' * (unit != 'RMSE')}{unit} when a column is shuffled"


def contents(tree: TreeDescription, node: int, count: int = 3, separator: str = ", ") -> str:
    """The commonest classes, or the mean."""
    if top := tree.top_classes(node, count):
        return separator.join(f"{one_line(name)} ({percent(share)})" for _, name, share in top)
    return f"mean {values_text(tree.nodes[node].value, tree.source.schema)}"


def purity(tree: TreeDescription, node: int, separator: str = ", ") -> str:
    statistics = tree.nodes[node]
    if tree.source.schema.is_classification:
        words = [f"entropy {statistics.impurity:.3f} bits", f"gain {statistics.gain or 0:.3f}"]
    else:
        words = [f"variance {statistics.impurity:.4g}", f"reduction {statistics.gain or 0:.4g}"]
    return words[0] if statistics.gain is None else separator.join(words)

"""Drawing a tree, or one input's path, with Matplotlib alone."""

import itertools
import textwrap
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from keras_softtree.errors import InputError, check_integer
from keras_softtree.explain import images, text, words
from keras_softtree.explain.decision import Decision
from keras_softtree.explain.description import TreeDescription
from keras_softtree.names import one_line
from keras_softtree.trees.shape import level_of

_MOST_COLUMNS = 40
_COLUMN_INCHES = 1.45
_BOX = {"boxstyle": "round,pad=0.3", "edgecolor": "#9aa5b1", "linewidth": 0.6}


def plot_tree(tree: TreeDescription, *, max_depth: int | None = None, root: int = 0) -> Figure:
    """Draw the nodes that rows reach. Save the result with `figure.savefig(path)`.

    On images, a node shows its mean image and typical examples. On raw pixels a gate also shows
    its weights, orange for left and blue for right.

    Args:
        tree: From `describe_tree`.
        max_depth: The last level to draw. By default, the last that is at most 40 nodes wide.
        root: The node to start from, for drawing one branch of a large tree.
    """
    depths = range(min(tree.shape.depth, tree.drawn_depth), -1, -1)
    if max_depth is None:
        max_depth = next(d for d in depths if max(_columns(tree, root, d).values()) < _MOST_COLUMNS)
    columns = _columns(tree, root, min(check_integer("max_depth", max_depth, 0), tree.drawn_depth))
    rule_lines = max(len(_rule_lines(tree, node)) for node in columns)
    row_inches = (2.1 if tree.source.has_images else 1.15) + 0.13 * rule_lines
    width = (max(columns.values()) + 1) * _COLUMN_INCHES
    height = (max(map(level_of, columns)) - level_of(root) + 1) * row_inches
    figure = Figure(figsize=(width, height))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()

    def top(node: int) -> tuple[float, float]:
        level = level_of(node) - level_of(root)
        return (columns[node] + 0.5) * _COLUMN_INCHES, level * row_inches + 0.1

    for node in sorted(columns):
        x, y = top(node)
        if node != root:
            parent_x, parent_y = top((node - 1) // 2)
            line = (
                [parent_x, parent_x, x, x],
                [parent_y + (1.05 if tree.source.has_images else 0.1), y - 0.15, y - 0.15, y],
            )
            axes.plot(*line, color="#9aa5b1", linewidth=0.6 + 6 * tree.nodes[node].share, zorder=0)
        if tree.source.has_images:
            _draw_pictures(axes, tree, node, x, y)
        _draw_label(axes, tree, node, x, y + (1.0 if tree.source.has_images else 0.05))
    axes.set(xlim=(0, width), ylim=(height, 0), aspect="auto")
    return figure


def plot_decision(decision: Decision) -> Figure:
    """Draw an input, and what moved each gate on its path: orange for, blue against."""
    if not isinstance(decision, Decision):
        raise InputError(
            "plot_decision draws a path, and this model has no single tree. Print the explanation, "
            "or have `why` write a page with `out`."
        )
    row, count = decision.inputs, len(decision.steps) + 1
    figure = Figure(figsize=(2 * count, 3), layout="constrained")
    panels = figure.subplots(1, count)
    titles = [f"{one_line(decision.prediction, 24)}\nleaf {decision.leaf}"] + [
        "\n".join(
            [*_wrapped(step.question), f"{one_line(step.answer, 18)}: {step.probability:.2f}"]
        )
        for step in decision.steps
    ]
    values = [row, *(step.evidence for step in decision.steps)]
    for panel, title, shown in zip(panels, titles, values, strict=True):
        panel.set_title(title, fontsize=10, parse_math=False)
        if row.ndim == 1:
            panel.bar(range(len(shown)), shown)
            if decision.columns and len(shown) <= 16:
                names = [one_line(column.name, 14) for column in decision.columns]
                panel.set_xticks(range(len(names)), names, rotation=90, size=7, parse_math=False)
        else:
            panel.imshow(
                images.picture(row, row.min(), row.max()) if shown is row else images.heat(shown)
            )
            panel.set(xticks=[], yticks=[])
    return figure


def _columns(tree: TreeDescription, root: int, max_depth: int) -> dict[int, float]:
    """Each end gets a column, and a gate stands midway between its children."""
    check_integer("root", root, 0)
    if root not in tree.means:
        raise InputError(f"Node {root} cannot be drawn: no row reaches it, or it lies too deep.")
    columns: dict[int, float] = {}
    free = itertools.count()

    def place(node: int) -> float:
        below = [place(child) for child in tree.children(node) if level_of(child) <= max_depth]
        columns[node] = sum(below) / len(below) if below else next(free)
        return columns[node]

    place(root)
    return columns


def _draw_pictures(axes: Any, tree: TreeDescription, node: int, x: float, y: float) -> None:
    store, weights = tree.split.store, tree.source.gate_weights
    large = [images.picture(tree.means[node], store.low, store.high)]
    if weights is not None and tree.nodes[node].gain is not None:
        large.append(images.heat(weights[tree.shape.position[node]]))
    small = [
        images.picture(row, store.low, store.high)
        for row in tree.split.inputs(tree.examples[node][:4])
    ]
    for pictures, side, upper in ((large, 0.6, y), (small, 0.3, y + 0.62)):
        left = x - side * len(pictures) / 2
        extent = (left, left + side * len(pictures), upper + side, upper)
        axes.imshow(np.hstack(pictures), extent=extent, interpolation="nearest", zorder=2)


def _rule_lines(tree: TreeDescription, node: int) -> list[str]:
    return _wrapped(str(tree.rules.get(node, "")))


def _wrapped(sentence: str) -> list[str]:
    return textwrap.wrap(one_line(sentence, 200), 24)


def _draw_label(axes: Any, tree: TreeDescription, node: int, x: float, y: float) -> None:
    statistics = tree.nodes[node]
    box = {**_BOX, "facecolor": "#e8f3e8" if statistics.gain is None else "#f5f7fa"}
    lines, size = (_question(tree, node), 9) if tree.source.questions else (_facts(tree, node), 7.5)
    axes.text(x, y, "\n".join(lines), ha="center", va="top", size=size, bbox=box, parse_math=False)


def _question(tree: TreeDescription, node: int) -> list[str]:
    statistics = tree.nodes[node]
    lines = textwrap.wrap(one_line(tree.heading(node), 200), 20, max_lines=4, placeholder="…")
    if statistics.gain is None:
        own = tree.source.schema.hierarchy
        assert own is not None
        lines.append(f"{words.percent(statistics.value[own.classes_at(node)[0]])} right")
    return [*lines, *_rule_lines(tree, node)]


def _facts(tree: TreeDescription, node: int) -> list[str]:
    statistics = tree.nodes[node]
    classes = [
        f"{one_line(name, 13)} ({words.percent(share)})"
        for _, name, share in tree.top_classes(node, 2)
    ]
    side = f"{words.side_of(node)}: " if node else ""
    return [
        f"{side}{tree.title(node)}, {words.percent(statistics.share)}",
        *(classes or [one_line(text.contents(tree, node), 22)]),
        text.purity(tree, node, "\n"),
        *_rule_lines(tree, node),
    ]

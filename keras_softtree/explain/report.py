"""The report: the tree as questions, each class, where classes are mixed up, and the mistakes."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from keras_softtree.explain import page, text, words
from keras_softtree.explain.decision import decide
from keras_softtree.explain.description import TreeDescription
from keras_softtree.explain.report_classes import class_sections, node_mistakes
from keras_softtree.scoring.wording import cautions, in_words
from keras_softtree.trees.shape import level_of

MISTAKES = 12

_THUMBNAIL_SIDE = 48
_MOST_THUMBNAILS = 2500
_OPEN_NODES = 31
_HEADLINES = (
    *("rows", "error_percent", "rmse", "one_path_error_percent", "one_path_rmse"),
    "doubtful_mistakes_percent",
)


def write_report(
    tree: TreeDescription, out: str | os.PathLike[str], title: str = "Soft tree"
) -> None:
    """Write the tree, its figures and its mistakes as one HTML page."""
    page.check_path(Path(out))
    drawn = [node for node in tree.nodes if level_of(node) <= tree.drawn_depth]
    levels = np.bincount([level_of(node) for node in drawn]).cumsum()
    pictures = page.Pictures(tree.split, _THUMBNAIL_SIDE) if tree.source.has_images else None
    page.write(
        Path(out),
        "report",
        **_summary(title, tree.figures, tree.importance),
        **class_sections(tree),
        shape=tree.shape,
        has_hierarchy=tree.source.questions is not None,
        root=_node(tree, 0, pictures, _MOST_THUMBNAILS // len(drawn)),
        open_levels=int((levels <= _OPEN_NODES).sum()) - 1,
        drawn_depth=tree.drawn_depth,
        has_images=pictures is not None,
        has_weights=tree.source.gate_weights is not None,
        mistakes=[_mistake(tree, row, pictures) for row in tree.mistakes[:MISTAKES]],
    )


def write_importance_report(
    figures: dict[str, Any], importance: dict[str, float], out: str | os.PathLike[str], title: str
) -> None:
    """The page for a table's model that is not a single tree."""
    page.write(Path(out), "report", **_summary(title, figures, importance), root=None)


def _summary(title: str, figures: dict[str, Any], importance: dict[str, float]) -> dict[str, Any]:
    classifies, largest = "error_percent" in figures, max([1e-30, *importance.values()])
    return {
        "title": title,
        "headlines": in_words({k: v for k, v in figures.items() if k in _HEADLINES}),
        "figures": in_words({k: v for k, v in figures.items() if k not in _HEADLINES}),
        "cautions": cautions(figures),
        "classifies": classifies,
        "importance": [(name, rise, max(rise, 0) / largest) for name, rise in importance.items()],
        "importance_title": text.importance_title(figures),
    }


def _node(
    tree: TreeDescription, node: int, pictures: page.Pictures | None, room: int
) -> dict[str, Any]:
    """`room` is how many pictures each node may have."""
    statistics, weights = tree.nodes[node], tree.source.gate_weights
    is_gate = statistics.gain is not None
    children = tree.children(node) if level_of(node) < tree.drawn_depth else []
    own_weights = weights[tree.shape.position[node]] if is_gate and weights is not None else None
    shown = []
    if pictures:
        if room > 2:
            shown.append(("Mean image", pictures.of_input(tree.means[node])))
        if room > 2 and own_weights is not None:
            shown.append(("Gate weights", pictures.of_evidence(own_weights)))
        rows = tree.examples[node][: room - len(shown)]
        shown += [
            (f"{tree.split.name(row)}: {_truth(tree, row)}", pictures.of_input(inputs))
            for row, inputs in zip(rows, tree.split.inputs(rows) if len(rows) else (), strict=True)
        ]
    return {
        "number": node,
        "level": level_of(node),
        "title": tree.title(node),
        "heading": tree.heading(node),
        "answer": tree.answer(node) if node else "",
        "is_gate": is_gate,
        "rows": statistics.rows,
        "contents": text.contents(tree, node, separator=" · "),
        "purity": text.purity(tree, node),
        "rule": str(tree.rules.get(node, "")),
        "weights": "" if pictures or own_weights is None else words.strongest_inputs(own_weights),
        "pictures": shown,
        **node_mistakes(tree, node),
        "children": [_node(tree, child, pictures, room) for child in children],
    }


def _mistake(tree: TreeDescription, row: int, pictures: page.Pictures | None) -> dict[str, Any]:
    decision = decide(tree.source, tree.split.inputs([row])[0], tree.means[0])
    return page.decision_view(decision, tree.split.name(row), pictures) | {
        "truth": _truth(tree, row),
        "links": {step.node: tree.drawn(step.node) for step in decision.steps},
    }


def _truth(tree: TreeDescription, row: int) -> str:
    names, target = tree.source.schema.class_names, tree.split.targets[row]
    return names[target] if names else words.values_text(target, tree.source.schema)

"""The report: one page that needs no network."""

import base64
import io
import os
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from keras_softtree import files
from keras_softtree.errors import InputError
from keras_softtree.explain import images, text
from keras_softtree.explain.decision import decide, values_text
from keras_softtree.explain.description import DRAWN_DEPTH, TreeDescription
from keras_softtree.scoring.wording import cautions, in_words
from keras_softtree.trees.shape import level_of, path_to

MISTAKES = 12

_BAR_CLASSES = 10
_THUMBNAIL_SIDE = 56
_OPEN_NODES = 45
# The reports of every release have this security policy near their start.
_SIGNATURE = b"img-src data:; style-src 'unsafe-inline'; script-src 'nonce-fold'"
# Paul Tol's muted colours and an orange. They repeat past ten classes, so names go with them.
_COLOURS = "332288 88ccee 44aa99 117733 999933 ddcc77 cc6677 882255 aa4499 ee7733".split()  # noqa: SIM905


def check_report_path(out: Path) -> None:
    """A report may replace an earlier report, and nothing else."""
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise InputError(f"The report must be a file that ends in .html. Received: {out}.")
    files.check_replaceable(out, "a report", _is_report)


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _SIGNATURE in file.read(1000)


def write_report(
    tree: TreeDescription, out: str | os.PathLike[str], title: str = "Soft tree"
) -> None:
    """Write the tree, its figures and its most confident mistakes as one HTML page."""
    check_report_path(Path(out))
    levels = np.bincount([level_of(node) for node in tree.nodes]).cumsum()
    names = tree.source.schema.class_names
    few = names and len(names) <= len(_COLOURS)
    _write_page(
        Path(out),
        title,
        tree.figures,
        tree.importance,
        shape=tree.shape,
        legend=list(zip(names, _COLOURS, strict=False)) if names and few else [],
        root=_node(tree, 0),
        open_levels=int((levels <= _OPEN_NODES).sum()) - 1,
        drawn_depth=DRAWN_DEPTH,
        has_images=tree.source.has_images,
        has_weights=tree.source.gate_weights is not None,
        mistakes=[_mistake(tree, row) for row in tree.mistakes[:MISTAKES]],
    )


def write_importance_report(
    figures: dict[str, Any], importance: dict[str, float], out: str | os.PathLike[str], title: str
) -> None:
    """The page for a table's model that is not a single tree."""
    check_report_path(Path(out))
    _write_page(Path(out), title, figures, importance, root=None)


def _write_page(
    out: Path, title: str, figures: dict[str, Any], importance: dict[str, float], **tree: Any
) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("keras_softtree.explain", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["percent"] = text.percent
    classifies, largest = "error_percent" in figures, max([1e-30, *importance.values()])
    page = environment.get_template("report.html.jinja").render(
        title=title,
        figures=in_words(figures),
        cautions=cautions(figures),
        classifies=classifies,
        importance=[(name, rise, max(rise, 0) / largest) for name, rise in importance.items()],
        importance_title=text.importance_title(classifies),
        **tree,
    )
    with files.atomic_write(out) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")


def _node(tree: TreeDescription, node: int) -> dict[str, Any]:
    statistics, weights = tree.nodes[node], tree.source.gate_weights
    is_gate = statistics.gain is not None
    children = tree.children(node) if level_of(node) < DRAWN_DEPTH else []
    rows = tree.examples[node]
    own_weights = weights[tree.shape.position[node]] if is_gate and weights is not None else None
    return {
        "number": node,
        "level": level_of(node),
        "title": tree.title(node),
        "side": text.side_of(node) if node else "",
        "is_gate": is_gate,
        "rows": statistics.rows,
        "share": statistics.share,
        "contents": text.contents(tree, node, separator=" · "),
        "purity": text.purity(tree, node),
        "classes": [
            {"name": name, "share": share, "colour": _COLOURS[number % len(_COLOURS)]}
            for number, name, share in tree.top_classes(node, _BAR_CLASSES)
        ],
        "rule": str(tree.rules.get(node, "")),
        "class_count": int(np.count_nonzero(statistics.value)),
        "tint": _tint(tree, node),
        "mean": _input_uri(tree, tree.means[node]),
        "weights": None if own_weights is None else _signed(tree, own_weights),
        "examples": [
            {
                "uri": _input_uri(tree, inputs),
                "name": f"{tree.split.name(row)}: {_truth(tree, row)}",
            }
            for row, inputs in zip(rows, tree.split.inputs(rows), strict=True)
        ],
        "children": [_node(tree, child) for child in children],
    }


def _tint(tree: TreeDescription, node: int) -> float:
    """From 0 to 1: where the node's mean lies among those of all nodes, for regression."""
    root = tree.nodes[0]
    distance = (tree.nodes[node].value[0] - root.value[0]) / (np.sqrt(root.impurity) or 1)
    return float(np.clip(0.5 + distance / 4, 0, 1))


def _mistake(tree: TreeDescription, row: int) -> dict[str, Any]:
    decision = decide(tree.source, tree.split.inputs([row])[0], tree.means[0])

    def leaf(index: int, probability: float) -> dict[str, Any]:
        node = tree.shape.leaf_nodes[index]
        shown = [above for above in path_to(node) if above in tree.means][-1]
        contents = text.contents(tree, node, 1) if node in tree.nodes else "no rows"
        return {"index": index, "node": shown, "probability": probability, "contents": contents}

    return {
        "name": tree.split.name(row),
        "uri": _input_uri(tree, decision.inputs),
        "truth": _truth(tree, row),
        "prediction": decision.prediction,
        "confidence": float(decision.outputs.max()),
        "steps": [
            {
                **vars(step),
                "evidence": decision.reason(step)
                if decision.columns
                else _signed(tree, step.evidence),
            }
            for step in decision.steps
        ],
        "leaf": leaf(decision.leaf, decision.leaf_probability),
        "runner_up": leaf(decision.runner_up, decision.runner_up_probability),
    }


def _truth(tree: TreeDescription, row: int) -> str:
    names, target = tree.source.schema.class_names, tree.split.targets[row]
    return names[target] if names else values_text(target)


def _signed(tree: TreeDescription, values: np.ndarray) -> str:
    return _uri(images.heat(values)) if tree.source.has_images else text.strongest_inputs(values)


def _input_uri(tree: TreeDescription, row: np.ndarray) -> str | None:
    store = tree.split.store
    return _uri(images.picture(row, store.low, store.high)) if tree.source.has_images else None


def _uri(pixels: np.ndarray) -> str:
    image, buffer = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    image.save(buffer, "PNG")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()

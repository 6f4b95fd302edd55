"""What the report and the page of `why` share. Each is one file that needs no network."""

import base64
import io
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from PIL import Image

from keras_softtree import files
from keras_softtree.data import Split
from keras_softtree.errors import InputError
from keras_softtree.explain import images, words
from keras_softtree.explain.decision import Decision
from keras_softtree.explain.effects import Effects

# The pages of every release have this security policy near their start.
_SIGNATURE = b"img-src data:; style-src 'unsafe-inline'; script-src 'nonce-fold'"
_LARGEST_PNG_BYTES = 1200


class Pictures(NamedTuple):
    """Makes the data URIs of a split's images, at most `side` pixels wide and high."""

    split: Split
    side: int

    def of_input(self, row: np.ndarray) -> str:
        return self._uri(images.picture(row, self.split.store.low, self.split.store.high))

    def of_evidence(self, values: np.ndarray) -> str:
        return self._uri(images.heat(values))

    def _uri(self, pixels: np.ndarray) -> str:
        image = Image.fromarray(pixels)
        image.thumbnail((self.side, self.side))
        for kind in ("png", "webp"):
            image.save(buffer := io.BytesIO(), kind, quality=75)
            if len(content := buffer.getvalue()) <= _LARGEST_PNG_BYTES:
                break
        return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def check_path(out: Path) -> None:
    """A page may replace an earlier one of ours, and nothing else."""
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise InputError(f"The report must be a file that ends in .html. Received: {out}.")
    files.check_replaceable(out, "a report", _is_ours)


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return _SIGNATURE in file.read(1000)


def write(out: Path, template: str, **content: Any) -> None:
    check_path(out)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("keras_softtree.explain"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"percent": words.percent, "count": "{:,}".format}
    text = environment.get_template(f"{template}.html.jinja").render(**content)
    with files.atomic_write(out) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def decision_view(decision: Decision, name: str, pictures: Pictures | None) -> dict[str, Any]:
    """What `path.html.jinja` shows."""

    def evidence(step: Any) -> str:
        if pictures:
            return pictures.of_evidence(step.evidence)
        return decision.reason(step) if decision.columns else words.strongest_inputs(step.evidence)

    return {
        "name": name,
        "picture": pictures and pictures.of_input(decision.inputs),
        "heat": None,
        "prediction": decision.prediction,
        "probability": decision.probability,
        "steps": [(step, evidence(step)) for step in decision.steps],
        "remarks": decision.remarks(),
    }


def effects_view(
    effects: Effects, inputs: np.ndarray, name: str, pictures: Pictures | None
) -> dict[str, Any]:
    """The same, for an answer with no path."""
    return {
        "name": name,
        "picture": pictures and pictures.of_input(inputs),
        "heat": pictures and pictures.of_evidence(effects.evidence),
        "prediction": effects.prediction,
        "probability": effects.probability,
        "steps": [],
        "remarks": effects.answer.remarks,
    }
